// The lanes of every rank on one canvas. A bar is [begin, length, name, depth, category], in µs.

const kCategories = {
  job: "grey", range: "purple", launch: "teal", call: "amber", wait: "red", message: "green",
  kernel: "blue", copy: "amber", transfer: "green",
};
const kGoodput = { useful: "green", stalled: "amber", lost: "red", recovering: "purple" };

function timeline({ names, lanes }) {
  const [kLabels, kRow, kAxis, kMostDepth, kMostHeight] = [150, 16, 22, 8, 16000];
  let height = kAxis;
  lanes = lanes.filter((lane, index) => {
    if (index > 0 && lane.rank !== lanes[index - 1].rank) height += 8;
    lane.top = height;
    lane.rows = 1 + lane.bars.reduce((most, bar) => Math.max(most, Math.min(bar[3], kMostDepth)), 0);
    height += lane.rows * kRow + 2;
    return height < kMostHeight;
  });
  height = Math.min(height, kMostHeight);
  const end = lanes.reduce((most, lane) => lane.bars.reduce((last, bar) => Math.max(last, bar[0] + bar[1]), most), 1);
  const canvas = html("canvas", { id: "timeline", style: `height: ${height}px` });
  const pointed = html("p", { id: "pointed" });
  let [from, span] = [0, end];
  const width = () => Math.max(canvas.clientWidth - kLabels, 1);
  const timeAt = (x) => from + ((x - kLabels) / width()) * span;

  function drawAxis(context, colour) {
    const power = 10 ** Math.floor(Math.log10(span / 5));
    const step = power * [1, 2, 5, 10].find((factor) => span / (power * factor) <= 8);
    const digits = Math.max(0, Math.ceil(6 - Math.log10(step)));
    for (let tick = Math.ceil(from / step) * step; tick < from + span; tick += step) {
      const x = kLabels + ((tick - from) / span) * width();
      context.fillStyle = colour("line");
      context.fillRect(x, kAxis - 6, 1, height);
      context.fillStyle = colour("faint");
      context.fillText(`${(tick / 1e6).toFixed(digits)} s`, x + 2, 8);
    }
  }

  function drawLane(context, colour, lane) {
    context.fillStyle = colour("text");
    context.fillText(`${lane.rank === null ? "job" : `rank ${lane.rank}`} · ${lane.name}`, 0, lane.top + kRow / 2);
    const [scale, drawnTo] = [width() / span, []];
    for (const [begin, length, name, depth, category] of lane.bars) {
      if (begin > from + span) break;
      const left = Math.max((begin - from) * scale, 0);
      const right = Math.min((begin + length - from) * scale, width());
      if (right < 0 || depth > kMostDepth || right < drawnTo[depth]) continue;
      const [wide, y] = [Math.max(right - left - (right - left > 4 ? 1 : 0), 1), lane.top + depth * kRow];
      drawnTo[depth] = left + wide;
      context.fillStyle = colour(lane.name === "goodput" ? kGoodput[names[name]] : kCategories[category]);
      context.fillRect(kLabels + left, y, wide, kRow - 1);
      if (wide < 28) continue;
      context.fillStyle = "#fff";
      context.fillText(names[name].slice(0, (wide - 6) / 6.5), kLabels + left + 3, y + kRow / 2, wide - 6);
    }
  }

  function draw() {
    const [ratio, style, colours] = [devicePixelRatio, getComputedStyle(canvas), {}];
    const colour = (name) => (colours[name] ??= style.getPropertyValue(`--${name}`));
    [canvas.width, canvas.height] = [canvas.clientWidth * ratio, height * ratio];
    const context = canvas.getContext("2d");
    context.scale(ratio, ratio);
    context.font = "11px system-ui, sans-serif";
    context.textBaseline = "middle";
    drawAxis(context, colour);
    for (const lane of lanes) drawLane(context, colour, lane);
  }

  function look(begin, length) {
    span = Math.min(Math.max(length, 5), end);
    from = Math.min(Math.max(begin, 0), end - span);
    draw();
  }
  const zoom = (factor, at = from + span / 2) => look(at - (at - from) * factor, span * factor);

  function lookAtSteps() {
    const steps = lanes.find((lane) => lane.name === "steps")?.bars;
    if (!steps) return look(0, end);
    const usual = [...steps].sort((a, b) => a[1] - b[1])[steps.length >> 1];
    look(usual[0] - usual[1], 4 * usual[1]);
  }

  canvas.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(event.deltaY > 0 ? 1.3 : 1 / 1.3, timeAt(event.offsetX));
  };
  canvas.ondblclick = (event) => zoom(1 / 4, timeAt(event.offsetX));
  canvas.onpointermove = (event) => {
    if (event.buttons === 1) return look(from - (event.movementX / width()) * span, span);
    const lane = lanes.findLast((it) => it.top <= event.offsetY);
    const [at, depth, slack] = [timeAt(event.offsetX), Math.floor((event.offsetY - lane?.top) / kRow), span / width()];
    const bar = lane?.bars.findLast((it) => it[3] === depth && it[0] <= at && at <= it[0] + it[1] + slack);
    pointed.textContent = bar ? `${time(bar[1] / 1e6)} · ${bar[4]} · ${names[bar[2]]}` : "";
  };
  const button = (name, onclick) => Object.assign(html("button", {}, name), { onclick });
  addEventListener("resize", draw);
  queueMicrotask(lookAtSteps);
  return [
    html("div", {}, button("Whole job", () => look(0, end)), button("A few steps", lookAtSteps),
      button("Zoom in", () => zoom(1 / 2)), button("Zoom out", () => zoom(2))),
    canvas, pointed,
    legend([["range", "purple"], ["launch", "teal"], ["kernel", "blue"], ["call or copy", "amber"],
      ["communication", "green"], ["wait for the device", "red"]]),
  ];
}
