"use strict";
// The shot that is open, live or past. The list, the plots, the signals and the explanation each
// have their own loop, so that a slow one holds up no other.

const REDRAW_MS = 150;
const EXPLAIN_MS = 400; // The monitor runs the engine again for each explanation.
const PATIENCE_MS = 600; // After this, the page says that an explanation is on its way.
const MAX_ROWS = 4500; // Beyond this the track is fetched afresh, as the monitor has thinned it.
const LATEST_FRAME = "Latest frame";

let monitorName = null;
let plots = null; // ShotPlots, with the set-up that they were laid out for.
let shown = null; // The open shot, as the monitor last gave it.
let drawn = null; // These two say what was last asked for, so that it is not asked for again.
let explained = null;
let explainedSignals = null; // The moment whose signals are in the table. Null for the present.

// The name of a past shot, or null to follow the newest.
const chosenShot = () => new URLSearchParams(location.search).get("shot");
const choose = (name) => name !== chosenShot() && history.pushState(null, "", urlOf(name));

function queryFor(name) {
  return new URLSearchParams({ shot: name, ...(chosenShot() == null ? { follow: 1 } : {}) });
}

async function layOut(setup, query) {
  if (plots?.setup === setup) return;
  const { items, legend } = await ask(`plots?${query}`, 60000);
  plots?.remove();
  plots = Object.assign(await ShotPlots.embed(items, legend), { setup });
}

// While a shot goes on, only its new rows are fetched.
async function fetchShot(name) {
  const query = queryFor(name);
  const known = shown?.name === name && shown.track.frame.length < MAX_ROWS ? shown.track : null;
  const from = known?.frame.at(-1);
  if (known) query.set("from", from);
  const shot = await ask(`shot?${query}`, 120000);
  const kept = known?.frame.indexOf(from);
  for (const column in known) shot.track[column] = known[column].slice(0, kept).concat(shot.track[column]);
  return shot;
}

function showTitle(title, notes) {
  say(byId("shot-title"), title);
  say(byId("shot-notes"), notes);
  byId("follow").hidden = chosenShot() == null;
  byId("traces").classList.toggle("past", chosenShot() != null);
}

async function draw(name) {
  const shot = await fetchShot(name);
  await layOut(shot.setup_id, queryFor(name));
  const another = shown?.name !== name;
  shown = shot;
  byId("shown").classList.remove("missing");
  // The axis of a live shot grows in doublings, so that the traces do not creep.
  const [start, end] = [shot.track.time[0], shot.track.time.at(-1)];
  plots.show(name, shot, shot.ended ? end : start + 2.5 * 2 ** Math.ceil(Math.log2(Math.max((end - start) / 2.5, 1))));
  if (another) {
    showMoment(shot.moment, plots.legend);
    explained = explainedSignals = null;
  }
  showInvalidStretches(shot);
  const when = !shot.ended ? "in progress" : chosenShot() == null ? "ended" : "not live";
  const notes = [
    `${dateInWords(shot.started)} UTC`,
    `setup_id ${shot.setup_id}`,
    shot.test && "test frames",
    ...shot.requests.map((request) => `request from ${raisedInWords(request)}`),
  ];
  showTitle(`Shot ${shot.shot}, ${when}`, notes.filter(Boolean).join(" · "));
  say(byId("shot-doubts"), doubtsAbout(shot).map((doubt) => `▲ ${doubt}`).join(" "));
  byId("shown").classList.toggle("unfinished", !shot.ended);
}

function showMissing(name, { status, body }) {
  shown = null;
  byId("shown").classList.add("missing");
  showTitle("This shot cannot be shown", status === 404 ? `The monitor has no shot named ${name}.` : body);
}

async function refreshShot({ newest, service }) {
  const name = chosenShot() ?? newest?.name ?? shotList.newest;
  if (name == null) return service && layOut(service.setup_id, "");
  const drawing = JSON.stringify([chosenShot(), name, name === newest?.name ? newest.revision : newest?.name]);
  if (drawing === drawn) return;
  await draw(name).catch((error) => {
    if (!error.status) throw error;
    showMissing(name, error);
  });
  drawn = drawing;
}

async function refreshSignals({ state, service }) {
  if (shown && explainedSignals && shown.moment.title !== LATEST_FRAME) return;
  showSignals(state === "silent" ? [] : service.signals);
  say(byId("signals-moment"), "now");
}

async function refreshExplanation() {
  if (!shown) return;
  const { name } = shown;
  const asking = JSON.stringify([name, shown.moment, shown.requests]);
  if (asking === explained) return;
  const slow = setTimeout(() => (byId("pending").hidden = false), PATIENCE_MS);
  const moment = await ask(`why?${queryFor(name)}`, 120000).finally(() => {
    clearTimeout(slow);
    byId("pending").hidden = true;
  });
  if (shown?.name !== name) return;
  explained = asking;
  showMoment(moment, plots.legend, moment.title !== LATEST_FRAME);
  explainedSignals = moment.title === LATEST_FRAME ? null : moment;
  if (!explainedSignals) return;
  showSignals(moment.explanation?.signals ?? []);
  say(byId("signals-moment"), `${moment.title}, ${seconds(moment.time)}`);
}

async function repeat(refresh, interval) {
  for (;;) {
    const began = performance.now();
    if (latestStatus && !document.hidden) {
      monitorName ??= latestStatus.monitor;
      if (latestStatus.monitor !== monitorName) return location.reload(); // It may have another page.
      await refresh(latestStatus).catch(console.warn);
    }
    await new Promise(requestAnimationFrame);
    // A slow computer draws less often, so that the banner keeps its turn.
    await pause(Math.min(Math.max(interval, 2 * (performance.now() - began)), 1000));
  }
}

byId("show-limits").onclick = async () => {
  const [titles, ...rows] = await ask("limits", 60000).catch(() => [["The service's set-up is not known."]]);
  byId("limit-rows").replaceChildren(table(titles, rows.map((cells) => row("td", ...cells))));
  byId("limits").showModal();
};
byId("follow").onclick = () => {
  choose(null);
  byId("time-plots").focus(); // The button is about to be hidden.
};
repeat(({ newest }) => refreshList(newest, chosenShot()), REDRAW_MS);
repeat(refreshShot, REDRAW_MS);
repeat(refreshSignals, EXPLAIN_MS);
repeat(refreshExplanation, EXPLAIN_MS);
