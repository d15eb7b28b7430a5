// The cost along a step, and the roofline.

// An axis is {low, high, ticks, show, title, log}. Gives the chart, and where a point lies in it.
function chart(id, xAxis, yAxis, [width, height] = [600, 250]) {
  const [left, right, top, bottom] = [70, 16, 12, 40];
  const share = ({ low, high, log }, value) =>
    log ? Math.log(value / low) / Math.log(high / low) : (value - low) / (high - low);
  const x = (value) => left + share(xAxis, value) * (width - left - right);
  const y = (value) => height - bottom - share(yAxis, value) * (height - top - bottom);
  const node = svg("svg", { id, viewBox: `0 0 ${width} ${height}`, role: "img" },
    yAxis.ticks.flatMap((tick) => [
      svg("line", { class: "grid", x1: left, x2: width - right, y1: y(tick), y2: y(tick) }),
      svg("text", { x: left - 6, y: y(tick) + 4, "text-anchor": "end" }, yAxis.show(tick))]),
    xAxis.ticks.map((tick) =>
      svg("text", { x: x(tick), y: height - bottom + 15, "text-anchor": "middle" }, xAxis.show(tick))),
    svg("text", { x: (left + width) / 2, y: height - 6, "text-anchor": "middle" }, xAxis.title));
  const line = (points, colour) =>
    node.append(svg("polyline", { fill: "none", stroke: `var(--${colour})`, "stroke-width": 2,
      points: points.map(([a, b]) => `${x(a)},${y(b)}`).join(" ") }));
  const dot = (a, b, radius, colour, title) =>
    node.append(svg("circle", { cx: x(a), cy: y(b), r: radius, fill: `var(--${colour})`, opacity: 0.75 },
      svg("title", {}, title)));
  return { node, x, y, line, dot };
}

// Each series is [name, field, colour]. Dots are the checkpoints that were taken, by `measured`.
function alongStep(id, positions, checkpoints, series, measured, show) {
  series = series.filter(([, field]) => positions[0][field] !== null);
  if (series.length === 0) return null;
  const taken = checkpoints.filter((it) => it.position !== null && it.position < positions.length);
  const high = 1.08 * [...series.flatMap(([, field]) => positions.map((it) => it[field])),
    ...taken.map((it) => it[measured])].reduce((a, b) => Math.max(a, b), 1e-9);
  const every = Math.ceil(positions.length / 12);
  const plot = chart(id,
    { low: -0.5, high: positions.length - 0.5, show: count, title: "before this launch of the step",
      ticks: positions.map((it) => it.position).filter((position) => position % every === 0) },
    { low: 0, high, ticks: [0, 0.25, 0.5, 0.75, 1].map((part) => part * high), show });
  for (const [, field, colour] of series)
    plot.line(positions.flatMap((it) => [[it.position - 0.5, it[field]], [it.position + 0.5, it[field]]]), colour);
  for (const it of taken.slice(-200))
    plot.dot(it.position, it[measured], 4, "red", `checkpoint ${it.checkpoint}: ${show(it[measured])}`);
  const entries = series.map(([name, , colour]) => [name, colour]);
  return html("div", {}, plot.node, legend(taken.length ? [...entries, ["measured", "red"]] : entries));
}

function roofline(kernels, { bytes_per_second: bandwidth, operations_per_second: peak }) {
  const placed = kernels.filter((it) => it.operations_per_byte > 0).slice(0, 200);
  const decades = (values, title) => {
    const [low, high] = [Math.floor(Math.log10(Math.min(...values) / 1.5)), Math.ceil(Math.log10(Math.max(...values) * 1.5))];
    const ticks = Array.from({ length: high - low + 1 }, (_, index) => 10 ** (low + index));
    return { low: 10 ** low, high: 10 ** high, ticks, log: true, show: number, title };
  };
  const ridge = peak / bandwidth;
  const xAxis = decades([ridge / 4, ridge * 4, ...placed.map((it) => it.operations_per_byte)], "operations per byte");
  const yAxis = decades([peak, xAxis.low * bandwidth, ...placed.map((it) => it.operations_per_second)]);
  const plot = chart("roofline", xAxis, yAxis, [900, 360]);
  plot.line([[xAxis.low, xAxis.low * bandwidth], [ridge, peak], [xAxis.high, peak]], "grey");
  const longest = Math.max(...placed.map((it) => it.seconds));
  const labelled = [];
  for (const it of placed) {
    plot.dot(it.operations_per_byte, it.operations_per_second, 3 + 7 * Math.sqrt(it.seconds / longest),
      it.bound === "memory" ? "amber" : "blue", `${it.name}: ${percent(it.share_of_ceiling)} of its ceiling`);
    const [x, y] = [plot.x(it.operations_per_byte), plot.y(it.operations_per_second)];
    if (labelled.length === 8 || labelled.some(([a, b]) => Math.abs(a - x) < 150 && Math.abs(b - y) < 13)) continue;
    labelled.push([x, y]);
    const side = x > 700 ? -1 : 1;
    plot.node.append(svg("text", { x: x + 13 * side, y: y + 4, "text-anchor": side > 0 ? "start" : "end" },
      it.name.split("(")[0].slice(0, 24)));
  }
  return [plot.node, legend([["bound by memory", "amber"], ["bound by arithmetic", "blue"]])];
}
