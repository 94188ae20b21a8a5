# Allows a flow as ACS's stock library does: one of the labels must dominate the rest, and the clearance that one.
package flow

covers(upper, lower) if lower in input.lattice.dominates[upper]

allowed(labels, clearance) if {
	some greatest in labels
	covers(clearance, greatest)
	every label in labels {
		covers(greatest, label)
	}
}

labels_in(request, "upstream") := request.snapshot.ifc.source_labels

labels_in(request, "agt") := request.snapshot.response.ifc.result_labels if {
	request.snapshot.envelope.intervention_point == "output"
}

labels_in(request, "agt") := request.snapshot.input.ifc.source_labels if {
	request.snapshot.envelope.intervention_point != "output"
}

default allows(_) := false

allows(case) if allowed(labels_in(case.request, case.style), case.clearance)

verdicts := [allows(case) | some case in input.cases]
