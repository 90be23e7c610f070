const { axes, cells, points } = DATA;
const axis = (k) => ({ title: { text: plain(axes[k].name) }, tickvals: axes[k].values.map((_, n) => n), ticktext: axes[k].values.map(plain), zeroline: false, showgrid: false, automargin: true });
const cloud = (front) => {
  const shown = points.filter((point) => point.front === front);
  return {
    name: front ? "on the front" : "beaten", mode: "markers", hoverinfo: "text",
    x: shown.map((point) => point.ubBytes), y: shown.map((point) => point.us), hovertext: shown.map((point) => plain(point.label)),
    marker: { size: shown.map((point) => 5 + Math.sqrt(point.cores)), color: front ? "#d55e00" : "#b9bdc4" },
  };
};

Promise.all([
  draw(document.querySelector(".heat"), [{
    type: "heatmap", z: cells.map((row) => row.map((us) => us && Math.log(us))), text: cells.map((row) => row.map((us) => (us ? us.toPrecision(4) : ""))),
    texttemplate: "%{text}", hoverinfo: "text", colorscale: [[0, "#0072b2"], [1, "#f1f2f4"]], showscale: false, xgap: 2, ygap: 2,
  }], { height: 110 + 40 * cells.length, xaxis: axis(0), yaxis: axis(1) }),
  draw(document.querySelector(".front"), [cloud(false), cloud(true)], {
    height: 320, showlegend: true, xaxis: { title: { text: "UB bytes" }, rangemode: "tozero" }, yaxis: { type: "log", title: { text: "µs" } },
  }),
]).then(() => (document.body.dataset.ready = "true"));
