// Draws the data of reporting/graph_view.py in `host`, one module at a time, and calls `onSelect` with the indices of
// the kernels that the user selects. Text from the model is only ever added as text nodes.
// `place` is what an earlier graph's `close` returned, to go on with the same module and colours.
function mountGraph(host, data, onSelect, place) {
  const BOX = { minWidth: 116, maxWidth: 250, height: 50, padding: 9 }, END = { width: 70, height: 20 };
  const INPUT = -1, OUTPUT = -2, MAX_RANKED = 7, MIN_SCALE = 0.8;
  const SVG_TAGS = new Set(["svg", "g", "path", "rect", "text", "title", "marker"]);
  const modes = { time: "Time", verdict: "Verdict", provider: "Provider" };
  if (data.root.error !== null) modes.error = "Quantization error";
  let level = data.root, mode = "time", selected = new Set(), boxes = [], edges = [];

  function element(tag, attributes = {}, ...children) {
    const made = SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("on")) made.addEventListener(name.slice(2), value);
      else if (name === "style") Object.assign(made.style, value);
      else made.setAttribute(name, value);
    }
    made.append(...children);
    return made;
  }

  // The data is not changed, as the workbench may pass the same objects again.
  const parents = new Map(), kernelsOf = new Map(), leaves = [];
  (function index(node) {
    for (const child of node.children) {
      parents.set(child, node);
      index(child);
    }
    if (!node.children.length) leaves.push(node);
    kernelsOf.set(node, [...node.kernels, ...node.children.flatMap((child) => kernelsOf.get(child))]);
  })(data.root);
  const pathTo = (node) => (node ? [...pathTo(parents.get(node)), node] : []);
  const countSelected = (node) => kernelsOf.get(node).filter((index) => selected.has(index)).length;
  const isSelected = (node) => selected.size > 0 && countSelected(node) === kernelsOf.get(node).length;
  const nameOf = (node) => (node.repeats > 1 ? `${node.label} ×${node.repeats}` : node.label);
  const amountOf = (node) => (mode === "error" ? node.error : node.ms) ?? 0;
  const figureOf = (node) => (mode === "error" ? node.errorText : node.time);

  const crumbs = element("nav", { class: "rg-crumbs", "aria-label": "Open modules" });
  const modeButtons = element("div", { class: "rg-modes", role: "group", "aria-label": "Colour by" });
  const canvas = element("div", { class: "rg-canvas" });
  const ranking = element("div", { class: "rg-ranking" });
  const detail = element("div", { class: "rg-detail" });
  const legend = element("div", { class: "rg-legend" });
  const frame = element("div", { class: "rg", onkeydown: (event) => event.key === "Backspace" && goUp() },
    element("div", { class: "rg-bar" }, crumbs, modeButtons),
    element("div", { class: "rg-body" }, canvas, element("div", { class: "rg-side" }, ranking, detail)),
    legend);
  host.append(frame);

  function open(node, focused) {
    level = node;
    draw();
    canvas.scrollTo((canvas.scrollWidth - canvas.clientWidth) / 2, 0);
    if (focused) scrollTo(focused);
  }

  function goUp() {
    const left = level;
    if (parents.has(left)) open(parents.get(left), left);
    focus(left);
  }

  function focus(node) {
    (boxes.find((box) => box.node === node) ?? boxes.find((box) => box.node))?.element.focus({ preventScroll: true });
  }

  function scrollTo(node) {
    const box = boxes.find((each) => each.node === node).element.getBoundingClientRect();
    const view = canvas.getBoundingClientRect();
    canvas.scrollBy(box.x + box.width / 2 - view.x - view.width / 2, box.y + box.height / 2 - view.y - view.height / 2);
  }

  function choose(node) {
    selected = new Set(kernelsOf.get(node));
    draw();
    onSelect([...selected], pathTo(node).slice(1).map((each) => each.label).join(" · ") || node.label);
  }

  function activate(node) {
    if (node.children.length) open(node);
    else choose(node);
    focus(node);
  }

  // Returns a node's colours, each with its part of the node's time, and how strongly to fill the node.
  function paint(node) {
    if (mode === "time" || mode === "error") {
      const strength = amountOf(node) / (Math.max(...level.children.map(amountOf)) || 1);
      return { parts: [[mode === "time" ? data.accent : data.errorColour, strength]], opacity: 0.55 * strength };
    }
    const [times, keys] = mode === "verdict" ? [node.byVerdict, data.verdicts] : [node.byProvider, data.providers];
    const parts = [...times].sort((a, b) => b[1] - a[1]).map(([key, ms]) => {
      return [keys.find((each) => each[0] === key)[2], node.ms ? ms / node.ms : 1 / times.length];
    });
    return { parts, opacity: 0.24 };
  }

  const ruler = document.createElement("canvas").getContext("2d");
  function textWidth(text, weight, size) {
    ruler.font = `${weight} ${size}px ${getComputedStyle(frame).fontFamily}`;
    return ruler.measureText(text).width;
  }

  // Names differ most at their ends, so a long one loses its middle.
  function shorten(text, room, weight, size) {
    let shown = text;
    for (let kept = Math.min(text.length - 1, 40); kept > 1 && textWidth(shown, weight, size) > room; kept--) {
      shown = `${text.slice(0, Math.ceil(kept / 2))}…${text.slice(-Math.floor(kept / 2))}`;
    }
    return shown;
  }

  const badgeOf = (node) => [node.repeats > 1 ? `×${node.repeats}` : "", node.children.length ? "›" : ""].join(" ").trim();

  function boxFor(node) {
    const top = textWidth(`${node.label}   ${badgeOf(node)}`, 600, 13);
    const bottom = Math.min(200, textWidth(`${node.note}    ${node.time}`, 400, 12));
    const width = Math.ceil(Math.max(top, bottom)) + 2 * BOX.padding;
    return { node, width: Math.max(BOX.minWidth, Math.min(BOX.maxWidth, width)), height: BOX.height };
  }

  function drawNode(box) {
    const { node, width, height } = box, { parts, opacity } = paint(node), pad = BOX.padding;
    const outline = (name, shift = 0) => element("rect", { class: name, x: shift, y: shift, width, height, rx: 7 });
    const text = (name, x, y, content) => element("text", { class: name, x, y }, content);
    const badge = badgeOf(node), figure = figureOf(node);
    const state = isSelected(node) ? "selected" : countSelected(node) ? "holds-selection" : "";
    const fill = outline("rg-fill");
    Object.assign(fill.style, { fill: parts[0][0], fillOpacity: opacity });
    let x = pad;
    const bars = parts.map(([colour, share]) => {
      const bar = element("rect", { x, y: height - 8, width: share * (width - 2 * pad), height: 3.5, fill: colour });
      x += share * (width - 2 * pad);
      return bar;
    });
    return element("g", {
      class: `rg-node ${node.children.length ? "module" : "kernel"} ${state}`,
      transform: `translate(${box.x - width / 2} ${box.y - height / 2})`,
      role: "button", tabindex: 0, "aria-label": nameOf(node),
      onclick: () => activate(node),
      onkeydown: (event) => event.key === "Enter" && activate(node),
      onmouseenter: () => describe(node), onfocus: () => describe(node), onmouseleave: () => describe(null),
    },
      ...(node.repeats > 1 ? [outline("rg-base rg-border", 7), outline("rg-base rg-border", 3.5)] : []),
      outline("rg-base"), fill, outline("rg-border rg-outline"), ...bars,
      text("rg-label", pad, 18, shorten(node.label, width - 2 * pad - textWidth(` ${badge}`, 600, 13), 600, 13)),
      text("rg-label end", width - pad, 18, badge),
      text("rg-note", pad, 35, shorten(node.note, width - 2 * pad - textWidth(`  ${figure}`, 400, 12), 400, 12)),
      text("rg-figure end", width - pad, 35, figure));
  }

  function drawEnd({ x, y, width, height, isInput }) {
    return element("g", { class: "rg-end" },
      element("rect", { x: x - width / 2, y: y - height / 2, width, height, rx: height / 2 }),
      element("text", { x, y: y + 4 }, isInput ? "inputs" : "outputs"));
  }

  function drawEdge({ points, text, goesUp }) {
    const curves = points.slice(1).map(([x, y], i) => {
      const [fromX, fromY] = points[i], middle = (fromY + y) / 2;
      return `C${fromX} ${middle} ${x} ${middle} ${x} ${y}`;
    });
    const attributes = { class: goesUp ? "rg-edge up" : "rg-edge", d: `M${points[0]}${curves.join("")}`, "marker-end": "url(#rg-arrow)" };
    return element("path", attributes, element("title", {}, text));
  }

  function drawCanvas() {
    const ends = { [INPUT]: { ...END, isInput: true }, [OUTPUT]: { ...END, isOutput: true } };
    const inner = level.children.map(boxFor);
    edges = level.edges.map((edge) => ({ ...edge, from: inner[edge.source] ?? ends[INPUT], to: inner[edge.target] ?? ends[OUTPUT] }));
    const ifUsed = (end) => (edges.some((edge) => edge.from === end || edge.to === end) ? [end] : []);
    boxes = [...ifUsed(ends[INPUT]), ...inner, ...ifUsed(ends[OUTPUT])];
    if (!boxes.length) return canvas.replaceChildren(element("p", { class: "rg-soft" }, "This run has no kernels."));
    const room = canvas.clientWidth || 800;
    const { width, height } = layOut(boxes, edges, room);
    const scale = Math.max(MIN_SCALE, Math.min(1, room / width));
    for (const box of boxes) box.element = box.node ? drawNode(box) : drawEnd(box);
    for (const edge of edges) edge.element = drawEdge(edge);
    const arrow = { id: "rg-arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 7, markerHeight: 7, markerUnits: "userSpaceOnUse", orient: "auto" };
    const { scrollLeft, scrollTop } = canvas;
    canvas.replaceChildren(element("svg", { viewBox: `0 0 ${width} ${height}`, width: Math.floor(width * scale), height: height * scale },
      element("marker", arrow, element("path", { d: "M0 0L8 4L0 8z" })),
      ...[...edges, ...boxes].map((each) => each.element)));
    canvas.scrollTo(scrollLeft, scrollTop);
  }

  // Shows a node's figures and picks out its edges. With no node, it shows the selected one, or else the open module.
  function describe(node) {
    for (const edge of edges) edge.element.classList.toggle("near", edge.from.node === node || edge.to.node === node);
    const chosen = level.children.filter(countSelected);
    const shown = node ?? (chosen.length === 1 ? chosen[0] : level);
    const facts = shown.facts.flatMap(([name, text]) => [element("dt", {}, name), element("dd", {}, text)]);
    const code = shown.code ? [element("pre", {}, shown.code)] : [];
    detail.replaceChildren(element("b", {}, nameOf(shown)), element("dl", {}, ...facts), ...code);
  }

  function drawRanking() {
    const ranked = level.children.filter(amountOf).sort((a, b) => amountOf(b) - amountOf(a)).slice(0, MAX_RANKED);
    const rows = ranked.map((node) => element("button", {
      class: countSelected(node) ? "selected" : "",
      onclick: () => { scrollTo(node); activate(node); },
      onmouseenter: () => describe(node), onmouseleave: () => describe(null),
    },
      element("i", { style: { background: paint(node).parts[0][0] } }),
      element("span", {}, nameOf(node)), element("span", {}, figureOf(node)),
      element("span", { class: "rg-soft" }, mode === "error" ? "" : node.share)));
    ranking.replaceChildren(element("b", {}, mode === "error" ? "Largest error here" : "Slowest here"), ...rows);
  }

  function drawControls() {
    const path = pathTo(level);
    const selectAll = element("button", { class: "rg-select", "aria-pressed": isSelected(level), onclick: () => choose(level) }, "Select");
    crumbs.replaceChildren(
      ...path.map((node, i) => element("button", { onclick: () => open(node, path[i + 1]) }, nameOf(node))),
      ...(level === data.root ? [] : [selectAll]));
    modeButtons.replaceChildren(...Object.entries(modes).map(([key, name]) => {
      return element("button", { "aria-pressed": key === mode, onclick: () => { mode = key; draw(); } }, name);
    }));
    const keys = {
      time: [[null, "The stronger the colour, the more of this module's time. Figures are summed over repeats.", data.accent]],
      error: [[null, "The stronger the colour, the larger the output error when one layer inside is quantized.", data.errorColour]],
      verdict: data.verdicts,
      provider: data.providers,
    }[mode];
    legend.replaceChildren(...keys.map(([, name, background]) => element("span", {}, element("i", { style: { background } }), name)));
  }

  function draw() {
    drawControls();
    drawCanvas();
    drawRanking();
    describe(null);
  }

  // Selects kernels from outside, and opens the innermost module that holds them all.
  function select(kernels) {
    if (kernels.length === selected.size && kernels.every((index) => selected.has(index))) return;
    selected = new Set(kernels);
    const paths = leaves.filter(countSelected).map(pathTo);
    if (!paths.length) return draw();
    const shared = paths[0].filter((node, depth) => node.children.length && paths.every((path) => path[depth] === node));
    open(shared.at(-1), paths[0][shared.length]);
  }

  let drawnWidth = frame.clientWidth;
  new ResizeObserver(() => {
    if (frame.clientWidth && frame.clientWidth !== drawnWidth) draw();
    drawnWidth = frame.clientWidth;
  }).observe(frame);
  // A wrapper around the whole model would be a dull place to start.
  const holdsNearlyAll = (node) => node.children.length && node.repeats === 1 && node.ms >= 0.98 * data.root.ms;
  while (level.children.some(holdsNearlyAll)) level = level.children.find(holdsNearlyAll);
  if (place) {
    level = place.path.reduce((node, i) => (node.children[i]?.children.length ? node.children[i] : node), data.root);
    if (place.mode in modes) mode = place.mode;
  }
  open(level);

  function close() {
    frame.remove();
    return { mode, path: pathTo(level).slice(1).map((node) => parents.get(node).children.indexOf(node)) };
  }
  return { select, close };
}
