"use strict";
// A report's readouts, its list of shots, and the shot that is open.

const data = JSON.parse(byId("data").textContent);
const PAGE = 100; // Rows. Thousands at once would make the page slow to open.
const OUTCOME_TAGS = new Set([...(byId("outcome")?.options ?? [])].map((option) => option.value));

// The slider under a threshold scan moves its cursor, and reads out that threshold.
function connectReadout(slider, views) {
  const plot = views.roots[0].model.document;
  const { x, readout } = plot.get_model_by_name("choices").data;
  slider.oninput = () => {
    plot.get_model_by_name("cursor").data = { x: [x[slider.value]] };
    slider.setAttribute("aria-valuetext", readout[slider.value]);
    say(slider.nextElementSibling, readout[slider.value]);
  };
  slider.oninput();
}

// A word that names an outcome matches only that outcome or a cause, so "late" finds a "late VDE",
// but not "disrupts later".
function matches(result, outcome, text) {
  const plain = (...parts) => parts.join(" ").toLowerCase().replace(/[-_]/g, " ");
  const others = plain(result.shot, result.outcome, result.cause, result.phase, result.detector, result.remarks);
  const words = plain(text).replace(/(false|left) (alarm|out)s?/, "$1_$2").split(/\s+/).filter(Boolean);
  const isTagged = (word) => result.tags.includes(word) || (words.length > 1 && plain(result.cause).includes(word));
  return (
    (!outcome || result.tags.includes(outcome)) &&
    words.every((word) => (OUTCOME_TAGS.has(word) ? isTagged(word) : others.includes(word)))
  );
}

// Shot numbers are text, since JavaScript would round a large one. Empty cells always come last.
function sorted(results, column, direction) {
  const value = (result) => (column === "shot" ? BigInt(result.shot) : result[column]);
  const empty = (result) => result[column] == null || result[column] === "";
  const order = (a, b) => (value(a) > value(b)) - (value(a) < value(b));
  return results.toSorted((a, b) => empty(a) - empty(b) || direction * order(a, b));
}

async function listShots() {
  const plots = data.views.length ? await ShotPlots.embed(data.shot_plots, data.legend) : null;
  if (plots) byId("time-keys").append(key("event", "#8a94a3", "┇"));
  byId("plane").hidden = !data.views.some((shot) => shot.track.nu_star.some(Boolean));
  data.rows.forEach((result, index) => (result.index = index));
  let ordered = data.rows;
  let shown = PAGE;
  let chosen = null;

  function open(result) {
    chosen = result;
    const shot = data.views[result.view];
    byId("no-trace").hidden = Boolean(shot);
    byId("open-shot").hidden = !shot;
    say(byId("no-trace-shot"), result.shot);
    say(byId("no-trace-flag"), `--shot ${result.shot} --report shot${result.shot}.html`);
    if (shot) {
      say(byId("shot-title"), `Shot ${result.shot}${result.under ? ` under ${result.under}` : ""}: ${[result.outcome, result.cause].filter(Boolean).join(", ")}`);
      say(byId("shot-notes"), shot.requests.map(requestInWords).join(" "));
      plots.show(result.index, shot);
      showMoment(shot.moment, data.legend);
      showSignals(shot.moment.explanation?.signals ?? []);
      showInvalidStretches(shot);
    }
    list();
  }

  function line(result) {
    const button = element("button", result.view == null ? "no-trace" : "", result.shot);
    button.dataset.key = result.index;
    const made = row(
      "td",
      button,
      element("span", result.tags.includes("failure") ? "bad" : "", result.outcome),
      result.cause,
      seconds(result.alarm_time),
      element("span", "", seconds(result.event_time), result.event && element("small", "", ` ${result.event}`)),
      milliseconds(result.warning_time),
      milliseconds(result.predicted_warning_time),
      result.detector,
      result.remarks,
    );
    made.className = result === chosen ? "opens chosen" : "opens";
    made.onclick = () => open(result);
    return made;
  }

  function list() {
    const found = ordered.filter((result) => matches(result, byId("outcome").value, byId("filter").value));
    replaceRows(byId("rows"), found.slice(0, shown).map(line));
    byId("more").hidden = found.length <= shown;
    say(byId("found"), `${Math.min(shown, found.length)} of ${found.length} shown`);
  }

  const headers = document.querySelectorAll("#list th");
  for (const header of headers) {
    header.onclick = () => {
      const rising = header.getAttribute("aria-sort") !== "ascending";
      for (const other of headers) other.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", rising ? "ascending" : "descending");
      ordered = sorted(data.rows, header.dataset.column, rising ? 1 : -1);
      list();
    };
  }
  byId("filter").oninput = byId("outcome").onchange = list;
  byId("more").onclick = () => {
    shown *= 4;
    list();
  };
  const first = data.rows.find((result) => result.view != null);
  if (first) open(first);
  else list();
}

(async () => {
  for (const [name, item] of Object.entries(data.plots)) {
    const views = await embed(item);
    if (byId(`${name}-slider`)) connectReadout(byId(`${name}-slider`), views);
  }
  if (data.rows) await listShots();
  document.body.dataset.ready = "true";
})();
