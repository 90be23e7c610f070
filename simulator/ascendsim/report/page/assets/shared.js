"use strict";
const DATA = JSON.parse(document.getElementById("data").textContent);
const TIP_GAP_PX = 14;

// Strings among the children become text nodes, so a user's text is never read as HTML.
function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat()) element.append(child);
  return element;
}

function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function whole(number) {
  return Math.round(number).toLocaleString("en");
}

function percent(share) {
  return share > 0 && share < 0.005 ? "<1%" : `${Math.round(100 * share)}%`;
}

function hideTip() {
  document.getElementById("tip").hidden = true;
}

function showTip(event, lines) {
  const tip = document.getElementById("tip");
  tip.replaceChildren(...lines.filter(Boolean).map((line) => html("div", {}, line)));
  tip.hidden = false;
  tip.style.left = "0"; // Near the right edge it would be measured too narrow.
  const left = Math.min(event.clientX + TIP_GAP_PX, innerWidth - tip.offsetWidth - TIP_GAP_PX);
  const fitsBelow = event.clientY + TIP_GAP_PX + tip.offsetHeight < innerHeight;
  const top = fitsBelow ? event.clientY + TIP_GAP_PX : event.clientY - TIP_GAP_PX - tip.offsetHeight;
  tip.style.left = `${Math.max(0, left)}px`;
  tip.style.top = `${top}px`;
}

for (const element of document.querySelectorAll("[data-tip]")) {
  element.onpointermove = (event) => showTip(event, element.dataset.tip.split("\n"));
  element.onpointerleave = hideTip;
}
