"use strict";
// The banner and the row of health. It does not wait for the plots, and trusts no old answer.

const POLL_MS = 120;
const TRUST_MS = 700; // From asking. With the timer's step, a dead monitor shows within a second.

const RING = "M50 6a44 44 0 1 0 .01 0";
const SYMBOLS = {
  idle: "M36 24v52M64 24v52",
  ok: "M14 54l24 24l48-54",
  warning: "M50 10L94 88H6zM50 40v20M50 74v1",
  invalid: `${RING}M20 80L80 20`,
  alarm: "M32 6h36l26 26v36L68 94H32L6 68V32zM50 26v30M50 73v1",
  unknown: "M18 18l64 64M82 18L18 82",
};

let latestStatus = null; // Null while the monitor does not answer.
let askedAt = performance.now();

const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));

async function ask(path, patience = 2000) {
  const response = await fetch(path, { signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

// Unchanged text is left alone, so that it can be selected and is not read aloud again.
function say(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

function banner(state, word, headline, particulars = "") {
  document.body.dataset.state = state;
  document.title = `${word} · rtpredict`;
  byId("symbol").setAttribute("d", SYMBOLS[state]);
  say(byId("state"), word);
  say(byId("headline"), headline);
  say(byId("particulars"), particulars);
}

const alarmInWords = (alarm) => `${alarm.detector} at ${seconds(alarm.time)}`;

function prediction(alarm) {
  if (alarm.time_to_disruption == null) return "A limit was crossed. It predicts no time.";
  return (
    `Disruption predicted ${milliseconds(alarm.time_to_disruption)} later: ` +
    `${alarm.in_time ? "in time" : "TOO LATE"} for mitigation in ${milliseconds(alarm.mitigation_time)}.`
  );
}

function stateInWords(state, service) {
  if (state === "alarm") return [alarmInWords(service.alarm), prediction(service.alarm)];
  if (state === "invalid") return ["Protection is incomplete", service.reason ?? ""];
  if (state === "idle") return ["Not armed", "No alarm will be raised."];
  const scores = Object.entries(service.detectors)
    .map(([name, own]) => `${name} ${own.score == null ? "blind" : own.score.toFixed(2)}`)
    .join(" · ");
  if (!service.listeners) return ["Armed, but nothing is listening for alarms", scores];
  return [state === "ok" ? "Armed and watching" : "A score is near or over its threshold", scores];
}

function health({ missed, recorder }, service) {
  const count = (number) => number.toLocaleString("en-GB");
  const tiles = { "Mitigation endpoint": [], Frames: [], "Dropped or late": [], "Latency in the service": [] };
  if (service) {
    const { listeners, counters, latency, frame_age: age } = service;
    const faults = Object.entries({
      lost: counters.lost,
      "out of place": counters.ignored,
      malformed: counters.malformed,
      oversized: counters.oversized,
      late: counters.missed_deadlines,
    }).filter(([, number]) => number);
    const total = faults.reduce((sum, [, number]) => sum + number, 0);
    const [median, tail] = latency.map((time) => `${(time * 1e6).toFixed(0)} µs`);
    const flowing = age != null && age < 0.1;
    const flow = age == null ? "None yet" : flowing ? "Arriving" : `None for ${age.toFixed(0)} s`;
    Object.assign(tiles, {
      "Mitigation endpoint": listeners
        ? ["Listening", `${listeners} subscribed`]
        : ["Nobody is listening", "An alarm would go unheard", true],
      Frames: [flow, `${count(counters.accepted)} in ${counters.shots} shots`, service.armed && !flowing],
      "Dropped or late": [
        total ? count(total) : "None",
        faults.map(([name, number]) => `${count(number)} ${name}`).join(", ") || "since the service started",
        total > counters.missed_deadlines,
      ],
      "Latency in the service": median ? [`${median} median`, `${tail} at p99, in recent frames`] : ["–"],
    });
  }
  const lost = (missed ?? 0) + (recorder?.unwritten ?? 0);
  const gaps = lost ? `${count(lost)} frames missed` : "no gaps";
  if (missed == null) tiles.Recorder = [];
  else if (!recorder) tiles.Recorder = ["Off", lost ? `${gaps} by the monitor` : "start with --record DIR"];
  else if (recorder.fault) tiles.Recorder = ["Not recording", `${recorder.fault}; ${gaps}`, true];
  else tiles.Recorder = ["On", `${count(recorder.written)} frames, ${gaps}`, lost > 0];

  Object.entries(tiles).forEach(([title, [value = "Unknown", note = "\u00a0", trouble]], index) => {
    const fresh = () => element("div", "panel", element("small", "", title), element("strong"), element("small"));
    const tile = byId("health").children[index] ?? byId("health").appendChild(fresh());
    tile.classList.toggle("trouble", Boolean(trouble));
    say(tile.children[1], trouble ? `▲ ${value}` : value);
    say(tile.children[2], note);
  });
}

let lastAlarm = null;

function showStatus(status) {
  latestStatus = status;
  const service = status?.service;
  if (service) lastAlarm = service.alarm;
  const standing = lastAlarm ? `Its last word was ALARM: ${alarmInWords(lastAlarm)}. ` : "";
  const fresh = status && status.state !== "silent";
  if (fresh) {
    banner(status.state, status.state.toUpperCase(), ...stateInWords(status.state, service));
  } else if (!status) {
    banner("unknown", "NO DATA", "The monitor does not answer", `${standing}The service's state is unknown.`);
  } else if (status.behind) {
    banner("unknown", "BEHIND", "The monitor is catching up", "The service's present state is unknown.");
  } else {
    const refusal = status.refusal ? ` The link was refused: ${status.refusal}.` : "";
    const headline = service ? "The service has gone silent" : "No word from the service yet";
    banner("unknown", "SILENT", headline, `${standing}Assume that there is no protection.${refusal}`);
  }
  health(status ?? {}, fresh ? service : null);
  say(byId("shot"), fresh && service.shot != null ? `Shot ${service.shot}` : "");
  say(byId("time"), fresh && service.time != null ? seconds(service.time) : "");
  if (service) {
    say(byId("machine"), service.machine);
    byId("simulated").hidden = !service.simulated;
    say(byId("cautions"), service.cautions.join(" · "));
    byId("cautions").hidden = !service.cautions.length;
  }
}

function distrustOldAnswers() {
  if (performance.now() - askedAt > TRUST_MS) showStatus(null);
}
setInterval(distrustOldAnswers, 50);
document.addEventListener("visibilitychange", distrustOldAnswers);

(async () => {
  for (;;) {
    const now = performance.now();
    const status = await ask("status").catch(() => null);
    if (performance.now() - now < TRUST_MS) {
      askedAt = now;
      showStatus(status);
    }
    await pause(POLL_MS);
  }
})();
