"use strict";
// Puts Bokeh's plots on a page, and fills those of one shot.

// Round numbers between two limits, as few kinds as still give several. Bokeh's own logarithmic
// ticks pile up on a range of under two decades.
function logTicks(low, high) {
  if (!(low > 0 && high > low && Number.isFinite(high))) return [];
  const within = (ticks) => ticks.map((tick) => Number(tick.toPrecision(12))).filter((tick) => tick >= low && tick <= high);
  const first = Math.floor(Math.log10(low));
  const decades = Array.from({ length: Math.ceil(Math.log10(high)) - first + 1 }, (_, index) => 10 ** (first + index));
  for (const steps of [[1], [1, 3], [1, 2, 5], [1, 1.5, 2, 3, 5, 7]]) {
    const ticks = within(decades.flatMap((decade) => steps.map((step) => step * decade)));
    if (ticks.length >= 4) return ticks;
  }
  const decade = 10 ** Math.floor(Math.log10((high - low) / 3));
  const step = decade * [5, 2, 1].find((factor) => factor === 1 || factor * decade <= (high - low) / 3);
  return within(Array.from({ length: 10 }, (_, index) => (Math.ceil(low / step) + index) * step));
}

const plotsIn = (views) => [...views.roots[0].model.references()].filter((model) => model.x_range && model.toolbar);

async function embed(item) {
  const views = await Bokeh.embed.embed_item(item);
  for (const plot of plotsIn(views)) {
    for (const [axes, range] of [[plot.below, plot.x_range], [plot.left, plot.y_range]]) {
      for (const axis of axes.filter((each) => each.type === "LogAxis")) {
        const renew = () => (axis.ticker.ticks = logTicks(range.start, range.end));
        range.change.connect(renew);
        renew();
      }
    }
  }
  return views;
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

// Each key's zoom factor, and its shift in widths of the plot.
const ZOOM_KEYS = { "+": [0.5, 0], "=": [0.5, 0], "-": [2, 0], ArrowLeft: [1, -0.25], ArrowRight: [1, 0.25] };

class ShotPlots {
  static async embed(items, legend) {
    const plots = Object.assign(new ShotPlots(), { legend, embedded: [] });
    for (const item of Object.values(items)) plots.embedded.push(await embed(item));
    byId("time-keys").replaceChildren(
      ...legend.detectors.map((detector) => key(detector.name, detector.colour)),
      key("alarm", "#e5484d", "┃"),
      ...(legend.detectors.some((detector) => detector.predicts_time)
        ? [key("threshold", "#8a94a3", "╍"), key("too late to mitigate", "#e5484d66", "█")]
        : []),
      ...(legend.detectors.some((detector) => detector.role === "request") ? [key("request", "#e5484d", "┋")] : []),
      key("held current", "#8a94a3", "┈"),
      key("not armed", "#8a94a366", "█"),
      key("invalid", "#a371f7", "▨"),
    );
    byId("plane-keys").replaceChildren(
      key("plasma", "#8a94a3"),
      ...legend.limits.map(([name, colour]) => key(name, colour)),
    );
    byId("time-plots").onkeydown = (event) => plots.zoomByKey(event);
    return plots;
  }

  remove() {
    for (const views of this.embedded.splice(0)) views.clear();
  }

  model(name) {
    return this.embedded.map((views) => views.roots[0].model.document.get_model_by_name(name)).find(Boolean);
  }

  resetZoom() {
    for (const plot of this.embedded.flatMap(plotsIn)) plot.reset.emit();
  }

  zoomByKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (["0", "Escape"].includes(event.key)) return this.resetZoom();
    if (!(event.key in ZOOM_KEYS)) return;
    event.preventDefault();
    const [range, [factor, shift]] = [this.model("time"), ZOOM_KEYS[event.key]];
    const width = range.end - range.start;
    // The first zoom goes to the moment that is being explained.
    const first = factor < 1 && !this.isZoomed();
    const middle = first ? this.momentTime : range.start + (0.5 + shift) * width;
    range.setv({ start: middle - (factor * width) / 2, end: middle + (factor * width) / 2 });
  }

  isZoomed() {
    const range = this.model("time");
    return range.start !== range.reset_start || range.end !== range.reset_end;
  }

  // A zoom lasts for as long as the same `name` is shown. The time axis reaches at least `until`.
  show(name, shot, until = -Infinity) {
    const { track, moment } = shot;
    const { time } = track;
    const another = name !== this.name;
    const keepsZoom = !another && this.isZoomed();
    Object.assign(this, { name, momentTime: moment.time });
    this.model("track").data = this.asDrawn({ measured: track.ip, ...track });
    const start = Math.min(...time);
    const end = Math.max(until, ...time, shot.event_time ?? -Infinity, start + 0.001);
    const whole = { start, end: end + 0.01 * (end - start) };
    this.model("time").setv({ ...(keepsZoom ? {} : whole), reset_start: whole.start, reset_end: whole.end });

    const invalid = this.legend.states.indexOf("invalid");
    this.model("unarmed").data = stretches(time, (index) => !track.armed[index]);
    this.model("invalid").data = stretches(time, (index) => track.state[index] === invalid);
    this.model("alarm").data = { time: shot.alarm_time == null ? [] : [shot.alarm_time] };
    this.model("event").data = { time: shot.event_time == null ? [] : [shot.event_time] };
    this.model("request").data = { time: (shot.requests ?? []).map((request) => request.time) };

    const onPlane = (wanted) => {
      const rows = [...time.keys()].filter((index) => track.nu_star[index] > 0 && wanted(index));
      const column = (feature) => rows.map((index) => track[feature][index]);
      return { beta_edge: column("beta_edge"), nu_star: column("nu_star") };
    };
    this.model("path").data = onPlane((index) => track.armed[index]);
    this.model("moment").data = onPlane((index) => track.frame[index] === moment.frame);
    say(byId("plane-note"), track.nu_star.some(Boolean) ? "while armed" : "no edge data in this shot");
    if (another) this.resetZoom();
  }

  // In the axes' units. A score beyond the axis is drawn at its edge.
  asDrawn(track) {
    const [low, high] = this.legend.score_range;
    const scaling = (column) => {
      if (column.startsWith("score")) return (value) => Math.min(Math.max(value, 1.05 * low), 0.95 * high);
      const scale = column.startsWith("remaining") ? 1e3 : ["ip", "measured"].includes(column) ? 1e-6 : 1;
      return (value) => value * scale;
    };
    return Object.fromEntries(
      Object.entries(track).map(([column, values]) => {
        const scaled = scaling(column);
        return [column, values.map((value) => (value == null ? NaN : scaled(value)))];
      }),
    );
  }
}
