"use strict";

// Names come from agents, so they reach the page through textContent and the canvas only.
const $ = (selector) => document.querySelector(selector);
const drawing = JSON.parse($("#drawing").textContent);
const [RED, GREY, FONT] = ["#d1242f", "#8c959f", "system-ui, sans-serif"];
const MAX_RESULTS = 100;
const [READABLE_ZOOM, MAX_ZOOM_TO_FIT] = [0.7, 1.3];
const isLarge = drawing.shapes.length > 500;

function element(tag, text = "", ...children) {
  const made = document.createElement(tag);
  made.textContent = text;
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const ofKind = (kind) => drawing.shapes.filter((shape) => shape.kind === kind);

const ruler = element("canvas").getContext("2d");
for (const shape of drawing.shapes) {
  const lines = shape.label.split("\n");
  ruler.font = `${shape.kind === "finding" ? "bold" : ""} 12px ${FONT}`;
  shape.width = Math.max(...lines.map((line) => ruler.measureText(line).width)) + 20;
  shape.height = 14 * lines.length + 12;
  shape.words = [shape.id, shape.label, ...shape.details.map(([, value]) => value)].join("\n").toLowerCase();
}

const cy = cytoscape({
  container: $("#graph"),
  layout: { name: "preset" },
  minZoom: 0.01,
  maxZoom: 3,
  autoungrabify: true,
  autounselectify: true,
  boxSelectionEnabled: false,
  textureOnViewport: isLarge,
  style: [
    ["node", {
      label: "data(label)", width: "data(width)", height: "data(height)", shape: "round-rectangle",
      "font-family": FONT, "font-size": 12, "text-valign": "center", "text-wrap": "wrap", "min-zoomed-font-size": 6,
      color: "#1f2328", "background-color": isLarge ? "#cfe0f7" : "#fff", "border-width": 1, "border-color": GREY,
    }],
    ["node.file", { shape: "rectangle", "background-color": "#e3e8ee" }],
    ["node.untrusted", { "background-color": "#fff1c2" }],
    ["node.blocked", { "border-color": RED, "border-width": 2, "z-index": 2 }],
    ["node.finding", { "font-weight": "bold" }],
    ["node.finding.blocked", { "background-color": RED, color: "#fff" }],
    ["edge", { width: 1.5, "line-color": GREY, "target-arrow-color": GREY, "curve-style": "haystack", "line-opacity": 0.25 }],
    [isLarge ? "edge.blocked, edge.traced" : "edge", { "curve-style": "straight", "target-arrow-shape": "triangle", "line-opacity": 1 }],
    [isLarge ? "edge.possible.blocked, edge.possible.traced" : "edge.possible", { "line-style": "dashed" }],
    ["edge.across", { "source-endpoint": "50% 0", "target-endpoint": "-50% 0" }],
    ["edge.traced", { width: 2.5, "line-color": "#0969da", "target-arrow-color": "#0969da", "z-index": 1 }],
    ["edge.blocked", { width: 2, "line-color": RED, "target-arrow-color": RED, "z-index": 2 }],
    ["node.found", { "underlay-color": "#54aeff", "underlay-opacity": 0.45, "underlay-padding": 6 }],
    ["node.chosen", { "underlay-color": "#0969da", "underlay-opacity": 0.6, "underlay-padding": 5 }],
  ].map(([selector, style]) => ({ selector, style })),
});

let shown = [];
let lanes = [];

function draw() {
  const wanted = (item) => item.blocked || !$("#only-blocked").checked;
  shown = drawing.shapes.filter(wanted);
  const arrows = drawing.arrows.filter(wanted);
  const arranged = arrange(shown, arrows);
  const classes = (flags) => Object.keys(flags).filter((name) => flags[name]);
  cy.elements().remove();
  cy.add(shown.map((shape) => ({
    data: { ...shape },
    position: arranged.positions.get(shape.id),
    classes: classes({ [shape.kind]: true, blocked: shape.blocked, untrusted: shape.untrusted }),
  })));
  const side = (id, sign) => arranged.positions.get(id).x + (sign * cy.getElementById(id).data("width")) / 2;
  cy.add(arrows.map(({ from, to, evidence, blocked }) => ({
    data: { source: from, target: to },
    classes: classes({ blocked, possible: ["possible", "incomplete"].includes(evidence), across: side(from, 1) + 10 < side(to, -1) }),
  })));
  lanes = arranged.lanes.map((band) => {
    const { title, user } = drawing.lanes[band.lane];
    return { ...band, stripe: element("div"), title: element("div", "", element("b", title), element("span", user)) };
  });
  $("#lanes").replaceChildren(...lanes.map((lane) => lane.stripe));
  $("#titles").replaceChildren(...lanes.map((lane) => lane.title));
  choose(null);
  search();
  frame(cy.nodes());
  const first = shown.find((shape) => shape.kind === "finding") ?? shown[0];
  if (first && cy.zoom() < READABLE_ZOOM) approach(cy.getElementById(first.id));
}

/** Lanes follow the canvas, and a tall lane's title stays in sight. */
function placeLanes() {
  for (const { top, height, stripe, title } of lanes) {
    const start = Math.max(0, top * cy.zoom() + cy.pan().y);
    const end = Math.min(cy.height(), (top + height) * cy.zoom() + cy.pan().y);
    for (const { style } of [stripe, title]) Object.assign(style, { top: `${start}px`, height: `${Math.max(0, end - start)}px` });
    title.className = end - start < 16 ? "narrow closed" : end - start < 40 ? "narrow" : "";
  }
}

function frame(nodes) {
  cy.fit(nodes, 30);
  if (cy.zoom() > MAX_ZOOM_TO_FIT) cy.zoom(MAX_ZOOM_TO_FIT).center(nodes);
  placeLanes();
}

/** Shows a node's details, and traces what led to it. */
function choose(node) {
  cy.elements(".chosen, .traced").removeClass("chosen traced");
  $("#details").hidden = !node;
  if (!node) return;
  node.addClass("chosen").predecessors("edge").union(node.connectedEdges()).addClass("traced");
  $("#details h2").textContent = node.data("label");
  $("#details dl").replaceChildren(...node.data("details").flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
  $("aside").scrollTop = 0;
}

/** Brings a node into view, with all that led to it if that can still be read. */
function approach(node) {
  frame(node.union(node.predecessors("node")));
  if (cy.zoom() < 0.5) cy.zoom(READABLE_ZOOM).center(node);
}

function reveal(shape) {
  const node = cy.getElementById(shape.id);
  choose(node);
  approach(node);
}

/** Lists the matches, files first, or with nothing typed the findings. */
function search() {
  const terms = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const matches = shown
    .filter((shape) => (terms.length ? terms.every((term) => shape.words.includes(term)) : shape.kind === "finding"))
    .sort((a, b) => (a.kind === "act") - (b.kind === "act"));
  const listed = matches.slice(0, MAX_RESULTS);
  cy.batch(() => {
    cy.nodes(".found").removeClass("found");
    if (terms.length) for (const shape of listed) cy.getElementById(shape.id).addClass("found");
  });
  const rest = matches.length > listed.length ? `, first ${listed.length} shown` : "";
  $("#results h2").textContent = counted(matches.length, terms.length ? "result" : "finding") + rest;
  $("#results ul").replaceChildren(...listed.map((shape) => {
    const about = shape.kind === "finding" ? drawing.lanes[shape.lane].title : shape.details[0][1];
    const button = element("button", shape.label, element("small", about));
    button.classList.toggle("blocked", shape.blocked);
    button.onclick = () => reveal(shape);
    return element("li", "", button);
  }));
}

cy.on("viewport resize", placeLanes);
cy.on("tap", ({ target }) => choose(target !== cy && target.isNode() ? target : null));
cy.on("mouseover mouseout", "node", ({ type }) => ($("#graph").style.cursor = type === "mouseover" ? "pointer" : ""));
$("#fit").onclick = () => frame(cy.nodes());
$("#only-blocked").onchange = draw;
$("#search").oninput = search;
$("#search").onkeydown = ({ key }) => key === "Enter" && $("#results button")?.click();

const blockedCalls = ofKind("finding").filter((shape) => shape.blocked).length;
$("#summary").textContent = [
  counted(ofKind("origin").length, "origin"),
  counted(ofKind("file").length, "file"),
  counted(blockedCalls, "blocked call"),
  ...(drawing.cut ? ["some flows are left out"] : []),
].join(" · ");
$("#empty").hidden = drawing.shapes.length > 0;
$("#only-blocked").disabled = blockedCalls === 0;
// A large graph opens on what matters most.
$("#only-blocked").checked = isLarge && blockedCalls > 0;
draw();
