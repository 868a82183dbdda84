"use strict";
// The shot on show, live or past, and the list of shots.

const REDRAW_MS = 150;
const MAX_ROWS = 4000; // Beyond this the track is fetched afresh, as the monitor has thinned it.

let monitor = null; // The name of the monitor that these came from.
let chosen = null; // The serial of a past shot, or null to follow the newest.
let plots = null; // A ShotView, with the instance of the service that it was laid out for.
let shown = null;
let drawn = null;
let listed = null;

function result(shot) {
  const notes = [shot.invalid && "was invalid", shot.missed && `${shot.missed} frames missed`];
  const note = notes.some(Boolean) ? element("div", "caution", `▲ ${notes.filter(Boolean).join(", ")}`) : null;
  if (shot.alarm) {
    return element("div", "", element("span", "bad", "ALARM "), alarmInWords(shot.alarm), note);
  }
  const calm = shot.armed ? `No alarm, peak ${shot.peak.toFixed(2)}` : "Never armed";
  return element("div", "", shot.ended ? calm : "In progress", note);
}

async function list() {
  const rows = (await ask("shots")).map((shot) => {
    const began = new Date(shot.started).toLocaleTimeString("en-GB");
    const line = row("td", element("button", "", shot.shot), began, result(shot));
    line.className = shot.serial === chosen ? "opens chosen" : "opens";
    line.onclick = () => (chosen = shot.serial);
    return line;
  });
  byId("shots").replaceChildren(...rows);
}

function showSignals({ signals, title, time }) {
  const rows = signals.map(({ name, value, unit, age, fault, needed }) => {
    if (!fault) return row("td", name, measure(value, unit), age == null ? "constant" : milliseconds(age));
    const words = needed ? `✕ ${fault}` : `${fault}; not needed`;
    const line = row("td", name, element("span", needed ? "bad" : "soft", words));
    line.lastChild.colSpan = 2;
    return line;
  });
  const head = element("thead", "", row("th", "Signal", "Value", "Age"));
  byId("signals").replaceChildren(element("table", "", head, element("tbody", "", ...rows)));
  say(byId("signals-moment"), `${title}, ${seconds(time)}`);
}

async function layOut(instance, serial) {
  if (plots?.instance === instance) return;
  const { items, legend } = await ask(`plots?serial=${serial}`, 60000);
  plots?.remove();
  plots = Object.assign(await ShotView.embed(items, legend), { instance });
}

async function draw(serial) {
  const extend = shown?.serial === serial && shown.track.time.length < MAX_ROWS;
  const query = new URLSearchParams({ serial });
  if (extend) query.set("after", shown.track.time.at(-1));
  if (chosen == null) query.set("follow", 1);
  const shot = await ask(`shot?${query}`);
  if (extend) for (const name in shot.track) shot.track[name] = shown.track[name].concat(shot.track[name]);
  shown = shot;
  await layOut(shot.instance, serial);
  // The axis of a live shot grows in doublings, so that the traces do not creep.
  const [start, end] = [shot.track.time[0], shot.track.time.at(-1)];
  const until = shot.ended ? end : start + 2.5 * 2 ** Math.ceil(Math.log2(Math.max((end - start) / 2.5, 1)));
  plots.show(shot, { until, ranked: !shot.moment.changing });
  showSignals(shot.moment);
  const began = new Date(shot.started).toLocaleTimeString("en-GB");
  const when = chosen != null ? `from ${began}, not live` : shot.ended ? "ended" : "in progress";
  say(byId("shot-title"), `Shot ${shot.shot}, ${when}${shot.missed ? `; ${shot.missed} frames missed` : ""}`);
  say(byId("was-invalid"), `▲ ${shot.invalid}`);
  byId("was-invalid").hidden = !shot.invalid;
  byId("shown").classList.toggle("unfinished", !shot.ended);
  byId("follow").hidden = chosen == null;
  byId("traces").classList.toggle("past", chosen != null);
}

async function refresh({ monitor: name, newest, service }) {
  if (name !== monitor) {
    if (monitor) return location.reload(); // A new monitor has other shots, and maybe another page.
    monitor = name;
  }
  if (!newest) return service && layOut(service.instance, 0);
  const listing = JSON.stringify([chosen, { ...newest, time: null, peak: newest.ended && newest.peak }]);
  if (listing !== listed) await list();
  listed = listing;
  const serial = chosen ?? newest.serial;
  const drawing = JSON.stringify([chosen, serial === newest.serial && newest]);
  if (drawing !== drawn) await draw(serial);
  drawn = drawing;
}

byId("follow").onclick = () => (chosen = null);

(async () => {
  for (;;) {
    const began = performance.now();
    if (latestStatus && !document.hidden) await refresh(latestStatus).catch(console.warn);
    await new Promise(requestAnimationFrame);
    // A slow computer draws less often, so that the banner keeps its turn.
    await pause(Math.min(Math.max(REDRAW_MS, 2 * (performance.now() - began)), 1000));
  }
})();
