"use strict";
const data = JSON.parse(byId("data").textContent);
const PAGE = 100; // Rows. Thousands at once would make the page slow to open.

async function shots() {
  const view = data.views.length ? await ShotView.embed(data.shot_plots, data.legend) : null;
  if (view) byId("time-keys").append(key("event", "#8a94a3", "┇"));
  byId("plane").hidden = !data.views.some((shot) => shot.track.nu_star.some(Boolean));
  let shown = PAGE;
  let chosen = null;

  function open(result) {
    chosen = result;
    const outcome = result.outcome.replace("_", " ");
    byId("shot-title").textContent = `Shot ${result.shot}: ${[outcome, result.cause].filter(Boolean).join(", ")}`;
    view.show(data.views[result.view]);
    list();
  }

  function line(result) {
    const opens = result.view != null;
    const failed = ["early", "late", "false_alarm"].includes(result.outcome);
    const made = row(
      "td",
      opens ? element("button", "", result.shot) : result.shot,
      element("span", failed ? "bad" : "", result.outcome.replace("_", " ")),
      result.cause,
      seconds(result.alarm_time),
      seconds(result.disruption_time),
      milliseconds(result.warning_time),
      milliseconds(result.predicted_warning_time),
      result.detector,
      result.remarks.join(", ").replaceAll("_", " "),
    );
    made.classList.toggle("opens", opens);
    made.classList.toggle("chosen", result === chosen);
    if (opens) made.onclick = () => open(result);
    return made;
  }

  function list() {
    const words = byId("filter").value.toLowerCase().split(/\s+/);
    const found = data.rows.filter((result) => {
      const text = [result.shot, result.outcome, result.cause, result.detector, result.remarks].join(" ");
      return words.every((word) => text.toLowerCase().includes(word));
    });
    byId("rows").replaceChildren(...found.slice(0, shown).map(line));
    byId("more").hidden = found.length <= shown;
    byId("found").textContent = `${Math.min(shown, found.length)} of ${found.length} shown`;
  }

  byId("filter").oninput = list;
  byId("more").onclick = () => {
    shown *= 4;
    list();
  };
  const first = data.rows.find((result) => result.view != null);
  if (first) open(first);
  else list();
}

(async () => {
  for (const item of Object.values(data.plots)) await Bokeh.embed.embed_item(item);
  if (data.rows) await shots();
  document.body.dataset.ready = "true";
})();
