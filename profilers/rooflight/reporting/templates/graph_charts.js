// Mounts the graph in the offline report, and shares its selection with the Plotly charts on the same page.
// `blocks` gives the kernels of each bar by its first kernel, and `tiles` those of each tile of the treemap by its id.
function mountBesideCharts(host, data, blocks, tiles) {
  const charts = () => [...document.querySelectorAll(".js-plotly-plot")];
  const pointsOf = (trace) => [...(trace.customdata ?? [])];

  function kernelsAt(chart, key) {
    if (!Number.isInteger(key)) return [];
    // The points of a grouped chart all name blocks. Those of the timeline and the memory chart name single kernels.
    chart.isGrouped ??= chart.data.flatMap(pointsOf).filter(Number.isInteger).every((each) => each in blocks);
    return chart.isGrouped ? blocks[key] : [key];
  }

  function markInCharts(kernels) {
    const selected = new Set(kernels);
    const holdsAny = (members) => members.some((index) => selected.has(index));
    for (const chart of charts()) {
      const traces = chart.data.map((trace, number) => number).filter((number) => {
        return chart.data[number].type !== "treemap" && pointsOf(chart.data[number]).some(Number.isInteger);
      });
      const selectedpoints = traces.map((number) => {
        const points = pointsOf(chart.data[number]);
        return selected.size ? [...points.keys()].filter((i) => holdsAny(kernelsAt(chart, points[i]))) : null;
      });
      if (traces.length) Plotly.restyle(chart, { selectedpoints }, traces);
    }
  }

  // Choosing the same kernels again clears the selection.
  let current = [];
  function toggle(kernels) {
    current = String(kernels) === String(current) ? [] : kernels;
    graph.select(current);
    markInCharts(current);
  }

  const graph = mountGraph(host, data, toggle);
  addEventListener("load", () => {
    for (const chart of charts()) {
      chart.on("plotly_click", ({ points: [point] }) => {
        const kernels = point.data.type === "treemap" ? tiles[point.id] : kernelsAt(chart, point.customdata);
        if (kernels?.length) toggle(kernels);
      });
    }
  });
}
