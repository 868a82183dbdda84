"use strict";
// Elements and numbers, for the live page and the reports. Text reaches a page only as text.

const byId = (id) => document.getElementById(id);

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

const row = (tag, ...cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));

const table = (titles, rows) =>
  element("table", "", element("thead", "", row("th", ...titles)), element("tbody", "", ...rows));

// Unchanged text is left alone, so that it can be selected and is not read aloud again.
function say(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

// Replaces a list's rows, and keeps the keyboard's focus on the same shot.
function replaceRows(body, rows) {
  const focused = body.contains(document.activeElement) ? document.activeElement.dataset.key : null;
  body.replaceChildren(...rows);
  if (focused == null) return;
  [...body.querySelectorAll("[data-key]")].find((each) => each.dataset.key === focused)?.focus({ preventScroll: true });
}

function figure(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size >= 1e4 || (size < 1e-3 && size > 0)) return value.toExponential(2).replace("e+", "e");
  return size >= 999.5 ? value.toFixed(0) : value.toPrecision(3);
}
const brief = (value) => (figure(value).includes("e") ? figure(value) : String(Number(figure(value))));
const count = (number) => number.toLocaleString("en-GB");
const seconds = (time) => (time == null ? "–" : `${time.toFixed(Math.abs(time) < 0.1 ? 4 : 3)}\u00a0s`);
const milliseconds = (time) => (time == null ? "–" : `${(time * 1e3).toFixed(Math.abs(time) < 0.01 && Math.round(time * 1e4) % 10 ? 1 : 0)}\u00a0ms`);
const raisedInWords = ({ detector, time }) => `${detector} at ${seconds(time)}`;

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
