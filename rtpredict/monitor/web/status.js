"use strict";
// The banner and the row of health. They do not wait for the plots, and trust no old answer.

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

const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

async function ask(path, patience = 2000) {
  const response = await fetch(path, { signal: AbortSignal.timeout(patience) });
  if (response.ok) return response.json();
  const { status } = response;
  throw Object.assign(new Error(`${path}: ${status}`), { status, body: await response.text() });
}

function banner(state, word, headline, particulars = "") {
  document.body.dataset.state = state;
  document.title = `${word} · rtpredict`;
  byId("symbol").setAttribute("d", SYMBOLS[state]);
  say(byId("state"), word);
  say(byId("headline"), headline);
  say(byId("particulars"), particulars);
}

const warningInWords = ({ warning_low: low, warning_high: high }) =>
  `4 in 5 disruptions come ${milliseconds(low)} to ${milliseconds(high)} after such alarms`;

function evidence(alarm) {
  if (alarm.warning_low == null) return "";
  const share = alarm.chance_in_time == null ? "" : `, of which ${(100 * alarm.chance_in_time).toFixed(0)}% were in time`;
  return ` ${warningInWords(alarm)}${share}.`;
}

function prediction(alarm) {
  const late = alarm.delay ? `Sent up to ${milliseconds(alarm.delay)} late. ` : "";
  if (alarm.time_to_disruption == null) return `${late}Its score crossed the threshold. It predicts no time.`;
  return (
    `${late}Disruption predicted ${milliseconds(alarm.time_to_disruption)} after its frame: ` +
    `${alarm.in_time ? "in time" : "TOO LATE"} for mitigation in ${milliseconds(alarm.mitigation_time)}.`
  );
}

function stateInWords(state, service) {
  if (state === "alarm") return [raisedInWords(service.alarm), prediction(service.alarm) + evidence(service.alarm)];
  if (state === "invalid") return ["Protection is incomplete", service.reason ?? ""];
  if (state === "idle" && !service.ready) return ["Not armed, and not ready", service.reason ?? ""];
  if (state === "idle") return ["Not armed", "Ready for a shot. No alarm is raised until it is armed."];
  const scores = Object.entries(service.detectors)
    .map(([name, own]) => `${name} ${own.score == null ? "blind" : own.score.toFixed(2)}`)
    .join(" · ");
  if (service.listeners === 0) return ["Armed, but nothing is listening for alarms", scores];
  return [state === "ok" ? "Armed and watching" : "A score is near or over its threshold", scores];
}

// Each tile gives its value, a note, and whether that is trouble.
const SERVICE_TILES = {
  Ready: ({ ready, reason }) => (ready ? ["Yes", "frames and signals are arriving"] : ["No", reason ?? "", true]),
  "Mitigation endpoint": ({ listeners, receivers }) => {
    const gone = Object.keys(receivers).filter((endpoint) => receivers[endpoint] === false);
    if (gone.length && listeners !== 0) return ["A receiver has gone", gone.join(", "), true];
    if (listeners == null) return ["Not known", "the receiver never replies"];
    return listeners ? ["Listening", `${listeners} subscribed`] : ["Nobody is listening", "an alarm would go unheard", true];
  },
  Frames: ({ frame_age: age, counters, armed }) => {
    const flowing = age != null && age < 0.1;
    const flow = age == null ? "None yet" : flowing ? "Arriving" : `None for ${age.toFixed(0)} s`;
    return [flow, `${count(counters.accepted)} in ${counted(counters.shots, "shot")}`, armed && !flowing];
  },
  "Dropped or late": ({ dropped, counters }) => {
    const faults = Object.entries({ ...dropped, late: counters.missed_deadlines }).filter(([, number]) => number);
    const total = faults.reduce((sum, [, number]) => sum + number, 0);
    const each = faults.map(([name, number]) => `${count(number)} ${name === "ignored" ? "out of place" : name}`);
    return [total ? count(total) : "None", each.join(", ") || "since the service started", total > counters.missed_deadlines];
  },
  "Latency in the service": ({ latency }) => {
    const [median, tail] = latency.map((time) => `${(time * 1e6).toFixed(0)} µs`);
    return median ? [`${median} median`, `${tail} at p99, in recent frames`] : ["–"];
  },
};

function recorderTile({ missed, recorder }) {
  const lost = missed + (recorder?.unwritten ?? 0);
  const gaps = lost ? `${counted(lost, "frame")} missed` : "no gaps";
  if (!recorder) return ["Off", lost ? `${gaps} by the monitor` : "start with --record DIR"];
  if (recorder.fault) return ["Not recording", `${recorder.fault}; ${gaps}`, true];
  return ["On", `${count(recorder.written)} frames, ${gaps}`, lost > 0];
}

function showHealth(status, service) {
  const tiles = Object.entries(SERVICE_TILES).map(([title, tile]) => [title, service ? tile(service) : []]);
  tiles.push(["Recorder", status ? recorderTile(status) : []]);
  tiles.forEach(([title, [value = "Unknown", note = "\u00a0", trouble]], index) => {
    const fresh = () => element("div", "panel", element("small", "", title), element("strong"), element("small"));
    const tile = byId("health").children[index] ?? byId("health").appendChild(fresh());
    tile.classList.toggle("trouble", Boolean(trouble));
    say(tile.children[1], trouble ? `▲ ${value}` : value);
    say(tile.children[2], note);
    tile.title = note;
  });
}

let lastAlarm = null;

function showStatus(status) {
  latestStatus = status;
  const service = status?.service;
  if (service) lastAlarm = service.alarm;
  const standing = lastAlarm ? `Its last word was ALARM: ${raisedInWords(lastAlarm)}. ` : "";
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
  showHealth(status, fresh ? service : null);
  say(byId("shot"), fresh && service.shot != null ? `Shot ${service.shot}` : "");
  say(byId("time"), fresh && service.time != null ? seconds(service.time) : "");
  const requests = Object.entries(fresh ? service.requests : {});
  say(byId("requests"), requests.map(([detector, { time }]) => `▲ REQUEST: ${raisedInWords({ detector, time })}`).join(" "));
  byId("test").hidden = !(fresh && service.test);
  say(byId("setup-id"), fresh ? `setup_id ${service.setup_id}` : "");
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
