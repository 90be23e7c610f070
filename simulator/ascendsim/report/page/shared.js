"use strict";
const DATA = JSON.parse(document.getElementById("data").textContent);

// Plotly reads tags in its labels, so a user's text goes through this first.
function plain(text) {
  return String(text).replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
}

function draw(element, traces, layout) {
  const look = { margin: { l: 60, r: 16, t: 8, b: 42 }, showlegend: false, font: { size: 12 } };
  const config = { displayModeBar: false, responsive: true, showTips: false, doubleClick: "reset" };
  return Plotly.react(element, traces, { ...look, ...layout }, config);
}
