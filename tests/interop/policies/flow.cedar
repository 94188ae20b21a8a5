// Permits a flow only if the sink's clearance dominates each of its labels.
permit (principal, action in [Action::"input", Action::"pre_tool_call"], resource)
when { resource.clearance_dominated_labels.containsAll(context.input.ifc.source_labels) };

permit (principal, action == Action::"output", resource)
when { resource.clearance_dominated_labels.containsAll(context.response.ifc.result_labels) };
