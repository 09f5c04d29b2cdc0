// Lays out one level of the graph in rows, so that data flows downwards.
// It takes boxes ({width, height, isInput, isOutput}) and edges ({from, to, bytes}, whose ends are boxes). It gives each
// box its centre (x, y) and each edge its `points`, and returns the size of the drawing, which it tries to keep within `room`.
function layOut(boxes, edges, room) {
  const ROW_GAP = 26, BOX_GAP = 16, LANE_WIDTH = 2, LANE_GAP = 9, MARGIN = 14, SWEEPS = 8;

  // Modules may feed each other. The largest tensors go downwards, and an edge that would close a cycle goes up.
  function directEdges() {
    for (const box of boxes) Object.assign(box, { parents: [], kids: [], above: [], below: [], row: undefined });
    function reaches(box, goal, seen) {
      if (box === goal) return true;
      seen.add(box);
      return box.kids.some((kid) => !seen.has(kid) && reaches(kid, goal, seen));
    }
    for (const edge of [...edges].sort((a, b) => b.bytes - a.bytes)) {
      edge.goesUp = reaches(edge.to, edge.from, new Set());
      [edge.upper, edge.lower] = edge.goesUp ? [edge.to, edge.from] : [edge.from, edge.to];
      edge.upper.kids.push(edge.lower);
      edge.lower.parents.push(edge.upper);
    }
  }

  // A box goes in the first row below its parents that has room. Then side branches move down to where they are used.
  function assignRows() {
    const taken = [], placed = [];
    const isFull = (row, box) => taken[row] > 0 && taken[row] + box.width > room - 2 * MARGIN - 4 * LANE_GAP;
    const firstRow = boxes.some((box) => box.isInput) ? 1 : 0;
    const isLoose = (box) => !box.parents.length && !box.kids.length;
    function put(box, row) {
      box.row = row;
      taken[row] = (taken[row] ?? 0) + box.width + BOX_GAP;
    }
    function place(box) {
      if (box.row !== undefined) return;
      box.parents.forEach(place);
      let row = box.isInput ? 0 : Math.max(firstRow, ...box.parents.map((parent) => parent.row + 1));
      if (box.isOutput) row = taken.length;
      while (isFull(row, box)) row++;
      put(box, row);
      placed.push(box);
    }
    boxes.filter((box) => !isLoose(box)).forEach(place);
    // Boxes with no edge go in rows of their own at the bottom, where they are in nobody's way.
    let lastRow = taken.length;
    for (const box of boxes.filter(isLoose)) put(box, isFull(lastRow, box) ? ++lastRow : lastRow);
    for (const box of placed.reverse()) {
      const users = box.kids.filter((kid) => !kid.isOutput);
      if (box.isInput || !users.length || box.parents.length > box.kids.length) continue;
      if (box.parents.length === box.kids.length && box.parents.some((parent) => !parent.isInput)) continue;
      let row = Math.min(...users.map((kid) => kid.row)) - 1;
      while (row > box.row && isFull(row, box)) row--;
      taken[box.row] -= box.width + BOX_GAP;
      put(box, row);
    }
    const used = [...new Set(boxes.map((box) => box.row))].sort((a, b) => a - b);
    const rows = used.map(() => []);
    for (const box of boxes) rows[(box.row = used.indexOf(box.row))].push(box);
    return rows;
  }

  // An edge that skips rows gets a lane through each. Edges from one box share their lanes, as do those to the output.
  function addLanes(rows) {
    const lanes = new Map(boxes.map((box) => [box, []]));
    for (const edge of edges) {
      const shared = lanes.get(edge.lower.isOutput ? edge.lower : edge.upper);
      edge.route = [edge.upper];
      for (let row = edge.upper.row + 1; row < edge.lower.row; row++) {
        if (!shared[row]) rows[row].push((shared[row] = { row, width: LANE_WIDTH, isLane: true, above: [], below: [] }));
        edge.route.push(shared[row]);
      }
      edge.route.push(edge.lower);
      edge.route.slice(1).forEach((item, i) => {
        if (item.above.includes(edge.route[i])) return;
        item.above.push(edge.route[i]);
        edge.route[i].below.push(item);
      });
    }
  }

  // Puts each item as near to its `wish` as its row's order allows. Neighbours that would overlap move as one block.
  function pack(row) {
    const blocks = [];
    let offset = 0;
    row.forEach((item, i) => {
      const left = row[i - 1];
      if (left) offset += (left.width + item.width) / 2 + (left.isLane && item.isLane ? LANE_GAP : BOX_GAP);
      item.offset = offset;
      const weight = item.isLane ? 0.1 : 1;
      let block = { items: [item], weight, shift: item.wish - offset };
      while (blocks.length && blocks.at(-1).shift > block.shift) {
        const last = blocks.pop(), sum = last.weight + block.weight;
        const shift = (last.shift * last.weight + block.shift * block.weight) / sum;
        block = { items: [...last.items, ...block.items], weight: sum, shift };
      }
      blocks.push(block);
    });
    const limit = room / 2 - MARGIN;
    const lowest = row[0].width / 2 - limit, highest = limit - offset - row.at(-1).width / 2;
    for (const { items, shift } of blocks) {
      const inside = lowest > highest ? (lowest + highest) / 2 : Math.max(lowest, Math.min(highest, shift));
      for (const item of items) item.x = inside + item.offset;
    }
  }

  // Sweeps down and up, moving each item towards its neighbours. That undoes most crossings.
  function assignColumns(rows) {
    const meanX = (items) => items.reduce((sum, item) => sum + item.x, 0) / items.length;
    // Once the order is settled, boxes line up with boxes and lanes with lanes, so that both run straight.
    function guides(item) {
      const all = [...item.above, ...item.below], alike = all.filter((other) => other.isLane === item.isLane);
      return alike.length ? alike : all;
    }
    for (const row of rows) {
      for (const item of row) item.wish = 0;
      pack(row);
    }
    for (let sweep = 0; sweep < 4 * SWEEPS; sweep++) {
      const reorders = sweep < SWEEPS, goesDown = sweep % 2 === 0;
      for (const row of goesDown ? rows : [...rows].reverse()) {
        for (const item of row) {
          const neighbours = reorders ? (goesDown ? item.above : item.below) : guides(item);
          item.wish = meanX(neighbours.length ? neighbours : item.above.length || item.below.length ? [item] : row);
        }
        if (reorders) row.sort((a, b) => a.wish - b.wish);
        pack(row);
      }
    }
  }

  directEdges();
  const rows = assignRows();
  addLanes(rows);
  assignColumns(rows);
  const left = Math.min(...rows.flat().map((item) => item.x - item.width / 2)) - MARGIN;
  let top = MARGIN;
  for (const row of rows) {
    const height = Math.max(...row.map((item) => item.height ?? 0));
    for (const item of row) Object.assign(item, { x: item.x - left, y: top + height / 2, height: item.height ?? height });
    top += height + ROW_GAP;
  }
  for (const edge of edges) {
    // An edge meets a box on the side that it comes from, so that several edges do not end in one point.
    const port = (box, other) => box.x + Math.max(-0.35, Math.min(0.35, (other.x - box.x) / 600)) * box.width;
    const points = edge.route.flatMap((item, i, route) => [
      ...(i > 0 ? [[port(item, route[i - 1]), item.y - item.height / 2]] : []),
      ...(i < route.length - 1 ? [[port(item, route[i + 1]), item.y + item.height / 2]] : []),
    ]);
    edge.points = edge.goesUp ? points.reverse() : points;
  }
  const width = Math.max(...rows.flat().map((item) => item.x + item.width / 2)) + MARGIN;
  return { width, height: top - ROW_GAP + MARGIN };
}
