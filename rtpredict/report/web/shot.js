"use strict";
// The view of one shot, for the live page and the reports. Text reaches the page only as text.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children.filter((child) => child != null));
  return made;
}

const row = (tag, ...cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));

function figure(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e4 || (size < 1e-3 && size > 0)) return value.toExponential(2).replace("e+", "e");
  return size >= 999.5 ? value.toFixed(0) : value.toPrecision(3);
}
const brief = (value) => (figure(value).includes("e") ? figure(value) : String(Number(figure(value))));
const seconds = (time) => (time == null ? "–" : `${time.toFixed(3)}\u00a0s`);
const milliseconds = (time) => (time == null ? "–" : `${(time * 1e3).toFixed(0)}\u00a0ms`);

function measure(value, unit) {
  if (value == null || unit === "1" || !unit) return figure(value);
  const power = ["A", "W", "J"].includes(unit) ? (value >= 1e3) + (value >= 1e6) : 0;
  return `${figure(value / 1000 ** power)}\u00a0${["", "k", "M"][power]}${unit.replace("^-3", "⁻³")}`;
}

function key(text, colour, mark = "━") {
  const swatch = element("b", "", mark);
  swatch.style.color = colour;
  return element("span", "", swatch, text);
}

// The stretches of time in which `holds` is true of a row.
function stretches(time, holds) {
  const found = { start: [], end: [] };
  time.forEach((now, index) => {
    if (!holds(index)) return;
    if (index === 0 || !holds(index - 1)) found.start.push(now);
    if (index === time.length - 1 || !holds(index + 1)) found.end.push(time[index + 1] ?? now);
  });
  return found;
}

function inputsTable(inputs) {
  const largest = Math.max(1, ...inputs.map((input) => Math.abs(input.share)));
  const rows = inputs.map((input) => {
    const bar = element("i", input.share > 0 ? "raises" : "");
    bar.style.width = `${(50 * Math.abs(input.share)) / largest}%`;
    const flag = { above: " ▲ out", below: " ▼ out" }[input.outside];
    const value = element("span", flag ? "caution" : "", figure(input.value), flag);
    const range = input.range.map(brief).join(" to ");
    const line = row("td", input.name, value, range, element("div", "share", bar));
    line.title = `${input.name} ${measure(input.value, input.unit)}, trained on ${range}`;
    return line;
  });
  const head = row("th", "Input", "Value", "Trained on", "Effect");
  return element("table", "", element("thead", "", head), element("tbody", "", ...rows));
}

function detectorCard(detector, found, ranked) {
  const score = found.score == null ? "no score" : figure(found.score);
  const tone = found.score == null || found.score > 1 ? "bad" : "";
  const role = element("small", "", detector.kind, detector.advisory ? ", advises only" : null);
  const name = key(detector.name, detector.colour);
  const card = element("div", "detector", element("header", "", name, role, element("strong", tone, score)));
  if (detector.kind === "boundary") {
    const [own, ...others] = found.inputs.map((input) => `${input.name} ${measure(input.value, input.unit)}`);
    if (found.score == null) return card;
    const limit = `, against a limit of ${figure(found.limit)}`;
    card.append(element("div", "soft", own, limit, others.length ? ` at ${others.join(", ")}` : null));
    return card;
  }
  const predicted = `Predicts ${milliseconds(found.time_to_disruption)}`;
  card.append(element("div", "soft", predicted, `, against a threshold of ${milliseconds(detector.threshold)}`));
  // While values change, rows that kept changing places could not be read.
  const inputs = ranked ? [...found.inputs].sort((a, b) => b.share - a.share) : found.inputs;
  card.append(inputsTable(inputs));
  return card;
}

class ShotView {
  static async embed(items, legend) {
    const view = new ShotView();
    view.legend = legend;
    view.embedded = [];
    for (const item of Object.values(items)) view.embedded.push(await Bokeh.embed.embed_item(item));
    byId("time-keys").replaceChildren(
      ...legend.detectors.map((detector) => key(detector.name, detector.colour)),
      key("alarm", "#e5484d", "┃"),
      ...(legend.detectors.some((detector) => detector.kind === "perceptron")
        ? [key("threshold", "#8a94a3", "╍"), key("too late to mitigate", "#e5484d66", "█")]
        : []),
      key("not armed", "#8a94a366", "█"),
      key("invalid", "#a371f7", "▨"),
    );
    byId("plane-keys").replaceChildren(
      key("plasma", "#8a94a3"),
      ...legend.limits.map(([name, colour]) => key(name, colour)),
    );
    return view;
  }

  remove() {
    for (const views of this.embedded.splice(0)) views.clear();
  }

  model(name) {
    return this.embedded.map((views) => views.roots[0].model.document.get_model_by_name(name)).find(Boolean);
  }

  // `shot` has a track, a moment, and the times of its alarm and its event, if any.
  show(shot, { until = -Infinity, ranked = true } = {}) {
    const { track, moment } = shot;
    const { time } = track;
    const [low, high] = this.legend.score_range;
    const drawn = (name) => {
      if (name.startsWith("score")) return (value) => Math.min(Math.max(value, 1.05 * low), 0.95 * high);
      const scale = name.startsWith("remaining") ? 1e3 : name === "ip" ? 1e-6 : 1;
      return (value) => value * scale;
    };
    this.model("track").data = Object.fromEntries(
      Object.entries(track).map(([name, values]) => {
        const scaled = drawn(name);
        return [name, values.map((value) => (value == null ? NaN : scaled(value)))];
      }),
    );
    const start = time[0] ?? 0;
    const end = Math.max(until, time.at(-1) ?? 1, shot.event_time ?? -Infinity, start + 0.01);
    const span = { start, end: end + 0.01 * (end - start) };
    this.model("time").setv({ ...span, reset_start: span.start, reset_end: span.end });
    const invalid = this.legend.states.indexOf("invalid");
    this.model("unarmed").data = stretches(time, (index) => !track.armed[index]);
    this.model("invalid").data = stretches(time, (index) => track.state[index] === invalid);
    this.model("alarm").data = { time: shot.alarm_time == null ? [] : [shot.alarm_time] };
    this.model("event").data = { time: shot.event_time == null ? [] : [shot.event_time] };

    const onPlane = (wanted) => {
      const rows = [...time.keys()].filter((index) => track.nu_star[index] > 0 && wanted(index));
      const column = (name) => rows.map((index) => track[name][index]);
      return { beta_edge: column("beta_edge"), nu_star: column("nu_star") };
    };
    this.model("path").data = onPlane((index) => track.armed[index]);
    this.model("moment").data = onPlane((index) => time[index] === moment?.time);
    const edgeless = time.length && !track.nu_star.some(Boolean);
    byId("plane-note").textContent = edgeless ? "no edge data in this shot" : "while armed";

    byId("moment").textContent = moment ? `${moment.title}, ${seconds(moment.time)}` : "";
    const cards = moment?.detectors?.map((found, index) =>
      detectorCard(this.legend.detectors[index], found, ranked),
    );
    const none = element("p", "soft", moment ? "The inputs behind these scores are not known." : "");
    byId("detectors").replaceChildren(...(cards ?? [none]));
  }
}
