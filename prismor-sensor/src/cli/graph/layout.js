"use strict";

const ROW = 46;
const LANE_PADDING = 16;
const GAP = 26;

/** How many arrows lead to each shape, by the longest way. A file that is rewritten in a loop is placed once. */
function depths(shapes, arrows) {
  const waiting = new Map(shapes.map((shape) => [shape.id, 0]));
  const next = new Map(shapes.map((shape) => [shape.id, []]));
  for (const { from, to } of arrows) {
    waiting.set(to, waiting.get(to) + 1);
    next.get(from).push(to);
  }
  const depth = new Map();
  const placed = new Set();
  const place = (ready) => {
    for (const id of ready) {
      if (placed.has(id)) continue;
      placed.add(id);
      if (!depth.has(id)) depth.set(id, 0);
      for (const to of next.get(id).filter((to) => !placed.has(to))) {
        depth.set(to, Math.max(depth.get(to) ?? 0, depth.get(id) + 1));
        waiting.set(to, waiting.get(to) - 1);
        if (waiting.get(to) === 0) ready.push(to);
      }
    }
  };
  place(shapes.map((shape) => shape.id).filter((id) => waiting.get(id) === 0));
  for (const id of depth.keys()) place([id]);
  for (const shape of shapes) place([shape.id]);
  return depth;
}

/** Even bands are lanes. A file goes in the band next to its first writer's lane, on its first reader's side. */
function bandOf(shapes, arrows) {
  const lane = new Map(shapes.map((shape) => [shape.id, shape.lane]));
  const [writer, reader] = [new Map(), new Map()];
  for (const { from, to } of arrows) {
    if (lane.get(to) === null && !writer.has(to)) writer.set(to, lane.get(from));
    if (lane.get(from) === null && !reader.has(from) && lane.get(to) !== writer.get(from)) reader.set(from, lane.get(to));
  }
  return (shape) => {
    if (shape.lane !== null) return 2 * shape.lane;
    const home = writer.get(shape.id) ?? reader.get(shape.id) ?? 0;
    return 2 * home + (reader.get(shape.id) < home ? -1 : 1);
  };
}

/** Lanes run from left to right. Shapes that share a band and a depth form a block, the blocked ones first. */
function arrange(shapes, arrows) {
  const [depth, band] = [depths(shapes, arrows), bandOf(shapes, arrows)];
  const blocks = new Map();
  for (const shape of [...shapes].sort((a, b) => b.blocked - a.blocked)) {
    const key = `${band(shape)} ${depth.get(shape.id)}`;
    if (!blocks.has(key)) blocks.set(key, { band: band(shape), depth: depth.get(shape.id), shapes: [], pitch: 0 });
    const block = blocks.get(key);
    block.shapes.push(shape);
    block.pitch = Math.max(block.pitch, shape.width + GAP);
  }
  const rows = new Map();
  const columns = [];
  for (const block of blocks.values()) {
    const count = block.shapes.length;
    block.rows = count <= 4 ? count : Math.max(4, Math.ceil(Math.sqrt(count) / 1.5));
    block.width = Math.ceil(count / block.rows) * block.pitch;
    rows.set(block.band, Math.max(rows.get(block.band) ?? 0, block.rows));
    (columns[block.depth] ??= []).push(block);
  }

  const bands = new Map();
  let bottom = 0;
  for (const number of [...rows.keys()].sort((a, b) => a - b)) {
    const height = rows.get(number) * ROW + 2 * LANE_PADDING;
    bands.set(number, { top: bottom, height });
    bottom += height + 4;
  }

  // Columns leave a gap for the arrows between them. Where two are lone shapes in different bands, they may overlap.
  const positions = new Map();
  const taken = new Map();
  let last = { right: 0, centre: -Infinity, isLone: false };
  for (const column of columns.filter(Boolean)) {
    const isLone = column.length === 1 && column[0].shapes.length === 1;
    const left = isLone && last.isLone ? (taken.get(column[0].band) ?? 0) : last.right;
    const centre = Math.max(last.centre + 2 * GAP, left + Math.max(...column.map((block) => block.pitch)) / 2);
    let right = last.right;
    for (const block of column) {
      const top = bands.get(block.band).top + LANE_PADDING + ROW / 2;
      block.shapes.forEach((shape, n) => {
        positions.set(shape.id, { x: centre + Math.floor(n / block.rows) * block.pitch, y: top + (n % block.rows) * ROW });
      });
      taken.set(block.band, centre - block.pitch / 2 + block.width);
      right = Math.max(right, taken.get(block.band));
    }
    last = { right, centre, isLone };
  }
  const lanes = [...bands].filter(([number]) => number % 2 === 0).map(([number, band]) => ({ lane: number / 2, ...band }));
  return { positions, lanes };
}
