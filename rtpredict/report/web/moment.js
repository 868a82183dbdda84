"use strict";
// The words and tables that explain one moment of a shot, for the live page and the reports.

const ROLE_WORDS = { request: ", only requests", advise: ", only advises" };
const MAX_OUTSIDE = 3; // Inputs that are named as outside their range.
const SMALL_EFFECT = 0.05; // A signal that changes the score by less than this share has no effect.

const requestInWords = (request) => `Request from ${raisedInWords(request)}. ${request.sentence ?? ""}`;

function effectsTable(effects, ranked) {
  // While the values change, rows that kept changing places could not be read.
  const ordered = ranked ? effects.toSorted((a, b) => (b.effect ?? 0) - (a.effect ?? 0)) : effects;
  const largest = Math.max(1, ...effects.map((signal) => Math.abs(signal.effect)));
  const rows = ordered.map(({ name, unit, value, calm, calm_score: score, effect }) => {
    const bar = element("i", effect > 0 ? "raises" : "");
    bar.style.width = `${(50 * Math.abs(effect)) / largest}%`;
    return row("td", name, measure(value, unit), measure(calm, unit), figure(score), element("div", "share", bar));
  });
  return table(["Signal", "Value", "Calm value", "Score if calm", "Effect"], rows);
}

function explanationOf(found, ranked) {
  const parts = ranked && found.sentence ? [element("p", "why", found.sentence)] : [];
  if (found.limit) {
    const { quantity, unit, value, limit } = found.limit;
    parts.push(element("p", "soft", `${quantity} ${measure(value, unit)}, against a limit of ${measure(limit, unit)}`));
  }
  if (found.problem) parts.push(element("p", "soft", found.problem));
  const effects = found.effects ?? [];
  const slight = effects.filter(({ effect }) => ranked && effect != null && Math.abs(effect) < SMALL_EFFECT);
  const shown = effects.filter((signal) => !slight.includes(signal));
  if (shown.length) parts.push(effectsTable(shown, ranked));
  if (slight.length) parts.push(element("p", "soft", `Little effect: ${slight.map(({ name }) => name).join(", ")}`));
  if (found.outside?.length) {
    const inputs = found.outside.map(({ name, value, range }) => `${name} ${figure(value)} (${range.map(brief).join(" to ")})`);
    if (inputs.length > MAX_OUTSIDE) inputs.splice(MAX_OUTSIDE, Infinity, `and ${inputs.length - MAX_OUTSIDE} more`);
    parts.push(element("p", "caution outside", `▲ Outside the range of its training: ${inputs.join(", ")}`));
  }
  return parts;
}

function detectorCard(detector, index, moment, ranked) {
  const [score, remaining] = [moment.scores[index], moment.remaining[index]];
  const header = element(
    "header",
    "",
    key(detector.name, detector.colour),
    element("small", "", detector.kind, ROLE_WORDS[detector.role]),
    element("strong", score == null || score > 1 ? "bad" : "", score == null ? "no score" : figure(score)),
  );
  const whyNot = moment.why_not.find(([name]) => name === detector.name);
  const card = element("div", "detector", header, whyNot && element("p", "why-not", whyNot[1]));
  if (remaining != null) {
    const threshold = detector.threshold != null && `, against a threshold of ${milliseconds(detector.threshold)}`;
    card.append(element("p", "soft", `Predicts ${milliseconds(remaining)}`, threshold));
  }
  card.append(...explanationOf(moment.explanation?.detectors[index] ?? {}, ranked));
  return card;
}

function showMoment(moment, legend, ranked = true) {
  say(byId("moment"), `${moment.title}, ${seconds(moment.time)}`);
  const general = moment.why_not.filter(([name]) => name == null).map(([, words]) => element("p", "why-not", words));
  const cards = legend.detectors.map((detector, index) => detectorCard(detector, index, moment, ranked));
  const unknown = moment.explanation === null && element("p", "soft", "The signals behind these scores are not known.");
  const requests = (moment.requests ?? []).map((request) => element("p", "why", requestInWords(request)));
  byId("detectors").replaceChildren(...[...general, ...cards, ...requests, unknown].filter(Boolean));
}

function showSignals(signals) {
  const rows = signals.map(({ name, value, unit, age, status, fault, needed }) => {
    const words = status === "good" ? status : `${needed ? "✕ " : ""}${fault ?? status}${needed ? "" : "; not needed"}`;
    const tone = status !== "good" && needed ? "bad" : "soft";
    return row("td", name, measure(value, unit), milliseconds(age), element("span", tone, words));
  });
  byId("signals").replaceChildren(rows.length ? table(["Signal", "Value", "Age", "Status"], rows) : "");
}

function showInvalidStretches({ invalid, more_invalid: more }) {
  const lines = invalid.map(({ start, end, reason, start_up: startUp }) => {
    const when = `${startUp ? "Starting" : "▲ Invalid"} from ${seconds(start)}${end == null ? "" : ` to ${seconds(end)}`}`;
    return element("li", startUp ? "soft" : "caution", reason ? `${when}: ${reason}` : when);
  });
  if (more) lines.push(element("li", "caution", `It was invalid ${count(more)} more times.`));
  byId("was-invalid").replaceChildren(...lines);
  byId("was-invalid").hidden = !lines.length;
}
