// The page, from the report's JSON.

const [report, bars] = ["report", "bars"].map((id) => JSON.parse(document.getElementById(id).textContent));
const { job, goodput, trace, steps, cost_model: model } = report;

function section(title, note, ...content) {
  fill(document.body, {}, [html("h2", {}, title), note ? html("p", {}, note) : null, ...content]);
}
function tableSection(title, note, id, rows, columns) {
  if (rows?.length) section(title, note, table(id, rows, columns));
}
const fact = (value, label) => html("div", {}, html("b", {}, value), label);
const kTimes = [["Time", "seconds", time], ["Mean", "mean_seconds", time]];
const kNamed = [["Name", "name", text], ["Count", "count", count], ...kTimes];

fill(document.body, {}, [
  html("h1", {}, job.command.join(" ")),
  html("p", {}, `${job.ranks} rank(s) on the ${job.device} device, ${job.state}. ${count(trace.spans)} spans` +
    `${trace.sampled ? ", sampled," : ""} over ${time(trace.recorded_seconds)} of the ranks' time. ` +
    `Kernels were timed by ${trace.kernel_times}. Totals are summed over ranks.`),
  report.warnings.map((warning) => html("p", { class: "warning" }, `Warning: ${warning}.`)),
  html("div", { class: "facts" },
    fact(percent(goodput.share), "goodput"),
    fact(time(steps?.median_seconds), steps ? `a step of ${count(steps.launches)} launches` : "no step was found"),
    fact(percent(report.idle.share), "device idle"),
    fact(percent(report.overlap.share), "of communication overlapped"),
    fact(report.straggler === null ? "none" : `rank ${report.straggler}`, "straggler"),
    fact(count(report.checkpoints.length), "checkpoints")),
]);

const shares = Object.entries(kGoodput).map(([name, colour]) => [name, colour, goodput[`${name}_seconds`]]);
section("Goodput", `${time(goodput.wall_seconds)} of wall time${report.runs ? ", in the run with checkpoints" : ""}.`,
  html("div", { class: "shares" }, shares.map(([, colour, seconds]) =>
    html("div", { style: `flex: ${seconds / goodput.wall_seconds}; ${paint(colour)}` }))),
  legend(shares.map(([name, colour, seconds]) => [`${name} ${time(seconds)}`, colour])));

section("Timeline", "Drag to move. Double-click, or scroll with Ctrl, to zoom." +
  (bars.whole ? "" : " The ranks' lanes hold only their latest spans: --trace writes them all."), timeline(bars));

if (model.positions.length) {
  section("Cost along the step",
    `What the next checkpoint would cost. The median error has been ${percent(model.median_bytes_error)} in bytes and ` +
    `${percent(model.median_stall_error)} in stall. The restore is ` +
    (model.restore_basis === "measured" ? "scaled from a measured one." : "an estimate."),
    html("div", { class: "charts" },
      alongStep("step-bytes", model.positions, report.checkpoints,
        [["allocated", "allocated_bytes", "grey"], ["to store", "device_bytes", "blue"]], "device_bytes", size),
      alongStep("step-times", model.positions, report.checkpoints,
        [["restore", "restore_seconds", "purple"], ["save", "save_seconds", "teal"], ["stall", "stall_seconds", "amber"]],
        "stall_seconds", time)));
}
if (report.ceilings && report.kernels.length) {
  section("Roofline",
    `Operations a second. The ceilings were measured on this device: ${rate(report.ceilings.bytes_per_second)}, and ` +
    `${number(report.ceilings.operations_per_second)} single-precision operations. A kernel's operations are an estimate, and ` +
    "its bytes are those of its footprint. One with no operations, or an unknown count, is only in the table.",
    roofline(report.kernels, report.ceilings));
}

tableSection("Kernels", "Bytes and operations are for one launch. A dash is unknown.", "kernels", report.kernels, [
  ["Name", "name", text], ["Launches", "launches", count], ...kTimes,
  ["Idempotent", (it) => it.verdicts.idempotent, count], ["Not", (it) => it.verdicts.not_idempotent, count],
  ["Unknown", (it) => it.verdicts.unknown, count], ["Footprint", "bytes", size],
  ["Operations (estimate)", "operations", number], ["Bound by", "bound", text], ["Of ceiling", "share_of_ceiling", percent]]);
tableSection("Collectives", "", "collectives", report.collectives,
  [...kNamed, ["Waiting for the last rank", "wait_seconds", time], ["Mean size", "bytes", size]]);
tableSection("Ranges", "", "ranges", report.ranges,
  [...kNamed, ["Outside nested spans", "own_seconds", time], ["On the device", "device_seconds", time]]);
tableSection("Library calls", "", "calls", report.calls, [...kNamed, ["On the device", "device_seconds", time]]);
tableSection("Copies on the device", "", "copies", report.copies, [...kNamed, ["Mean size", "bytes", size]]);
tableSection("Idle gaps", "", "gaps", report.idle.gaps,
  [["After", "after", text], ["Before", "before", text], ["The host was in", "host", text], ["Count", "count", count], ...kTimes]);
tableSection("Ranks", "", "ranks", report.ranks, [
  ["Rank", "rank", count], ["Recorded", "recorded_seconds", time], ["Kernels", "kernel_seconds", time],
  ["Communication", "communication_seconds", time], ["Idle", "idle_seconds", time],
  ["Waited for others", "waited_seconds", time], ["Delayed the others", "delayed_others_seconds", time]]);
tableSection("Levels", "The time that each level's spans cover.", "levels", report.levels,
  [["Level", "name", text], ["Time", "seconds", time], ["Of the recorded time", "share", percent]]);
tableSection("Runs", "The overhead of a level is against the run before.", "runs", report.runs, [
  ["Deepest level", "level", text], ["Launches", "launches", count], ["Time", "seconds", time],
  ["Step", "step_seconds", time], ["Overhead", "overhead", percent]]);
tableSection("Checkpoints", "", "checkpoints", report.checkpoints, [
  ["Checkpoint", "checkpoint", count], ["Position", "position", count], ["Stored from the device", "device_bytes", size],
  ["Predicted", "predicted_device_bytes", size], ["From the host", "host_bytes", size], ["Stall", "stall_seconds", time],
  ["Predicted", "predicted_stall_seconds", time], ["Save", "save_seconds", time], ["Tier", "tier", text],
  ["Reason", "reason", text]]);
tableSection("Phases of checkpoints and starts", "", "phases", report.phases,
  [["Phase", "name", text], ["Count", "count", count], ["Time", "seconds", time], ["Median", "median_seconds", time]]);
tableSection("Recoveries", "", "recoveries", report.recoveries, [
  ["Rung", "rung", text], ["Cause", "cause", text], ["Rank", "rank", count], ["From checkpoint", "checkpoint", count],
  ["Launches lost", "lost_launches", count]]);
tableSection("Positions of the step", "", "positions", model.positions, [
  ["Position", "position", count], ["Next kernel", "kernel", text], ["Allocated", "allocated_bytes", size],
  ["Regenerable", "regenerable_bytes", size],
  ["To store", "device_bytes", size], ["Stall", "stall_seconds", time], ["Save", "save_seconds", time],
  ["Restore", "restore_seconds", time]]);
