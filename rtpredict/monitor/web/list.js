"use strict";
// The list of shots, a page at a time.

const LIST_MS = 1000; // The list is read again this often, while anything in it may have changed.

const shotList = { skip: 0, pageSize: 0, newest: null, asked: null, askedAt: -Infinity, drawn: null };

const urlOf = (name) => (name == null ? "." : `?${new URLSearchParams({ shot: name })}`);
const dateInWords = (started) => started.slice(0, 19).replace("T", " "); // In UTC, as the search and the files are.

// What makes the shot's result less than the whole truth.
function doubtsAbout(shot) {
  return [
    shot.protection_lost && "protection was lost",
    shot.cut_short && "its frames stopped before any arming",
    shot.never_ready && "never ready",
    shot.end_unseen && `end not seen: ${shot.end_unseen}`,
    shot.missed && `${counted(shot.missed, "frame")} missed`,
  ].filter(Boolean);
}

function resultOf(shot) {
  if (shot.unreadable) return element("span", "caution", "▲ The page cannot read this recording");
  let words = shot.armed ? `No alarm${shot.end_unseen || shot.missed ? " seen" : ""}` : "Never armed";
  if (shot.peak != null) words += `, peak ${shot.peak.toFixed(2)}`;
  const doubts = doubtsAbout(shot);
  return element(
    "div",
    "",
    shot.test && element("span", "badge", "TEST"),
    shot.alarm && element("span", "bad", "ALARM "),
    shot.alarm ? raisedInWords(shot.alarm) : shot.ended ? words : "In progress",
    shot.warning && element("div", "soft", warningInWords(shot.warning)),
    ...(shot.requests.map((request) => element("div", "", `Request: ${raisedInWords(request)}`))),
    doubts.length > 0 && element("div", "caution", `▲ ${doubts.join("; ")}`),
  );
}

function lineOf(shot, chosen) {
  const link = Object.assign(element("a", "", shot.shot), { href: urlOf(shot.name) });
  link.dataset.key = shot.name;
  const line = row("td", link, dateInWords(shot.started), resultOf(shot));
  line.className = shot.name === chosen ? "opens chosen" : "opens";
  line.onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return; // The browser opens the link elsewhere.
    event.preventDefault();
    choose(shot.name);
  };
  return line;
}

async function refreshList(newest, chosen) {
  const query = new URLSearchParams({ find: byId("find").value, skip: shotList.skip });
  const asking = JSON.stringify([String(query), chosen, newest?.name]);
  if (asking === shotList.asked && performance.now() - shotList.askedAt < LIST_MS) return;
  const { total, page_size: pageSize, shots } = await ask(`shots?${query}`, 60000);
  Object.assign(shotList, { pageSize, asked: asking, askedAt: performance.now() });
  shotList.newest ??= shots[0]?.name;
  const drawing = JSON.stringify([shots, chosen, total]);
  if (drawing === shotList.drawn) return;
  shotList.drawn = drawing;
  replaceRows(byId("shots"), shots.map((shot) => lineOf(shot, chosen)));
  const skip = Number(query.get("skip"));
  say(byId("listed"), total ? `${count(skip + 1)} to ${count(skip + shots.length)} of ${count(total)}` : "none");
  // A button that was really disabled would lose the keyboard's focus.
  byId("newer").ariaDisabled = skip === 0;
  byId("older").ariaDisabled = skip + pageSize >= total;
  shotList.total = total;
}

byId("find").oninput = () => (shotList.skip = 0);
byId("newer").onclick = () => (shotList.skip = Math.max(shotList.skip - shotList.pageSize, 0));
byId("older").onclick = () => {
  if (shotList.skip + shotList.pageSize < shotList.total) shotList.skip += shotList.pageSize;
};
