const { axes, cells, points, memories } = DATA;

function axis({ name, values }) {
  return {
    title: { text: plain(name) },
    tickvals: values.map((_, place) => place),
    ticktext: values.map(plain),
    zeroline: false,
    showgrid: false,
    automargin: true,
  };
}

function drawHeatMap() {
  // The colours follow the logarithm, so that one very slow tiling does not pale all the others.
  const map = {
    type: "heatmap",
    z: cells.map((row) => row.map((us) => (us ? Math.log(us) : null))),
    text: cells.map((row) => row.map((us) => (us ? us.toPrecision(4) : ""))),
    texttemplate: "%{text}",
    hoverinfo: "text",
    colorscale: [[0, "#0072b2"], [1, "#f1f2f4"]],
    showscale: false,
    xgap: 2,
    ygap: 2,
  };
  const layout = { height: 110 + 40 * cells.length, xaxis: axis(axes[0]), yaxis: axis(axes[1]) };
  return draw(document.querySelector(".heat"), [map], layout);
}

function cloud(name, color, shown) {
  return {
    name,
    mode: "markers",
    hoverinfo: "text",
    x: shown.map((point) => point.bytes),
    y: shown.map((point) => point.us),
    hovertext: shown.map((point) => plain(point.label)),
    marker: { size: shown.map((point) => 5 + Math.sqrt(point.cores)), color },
  };
}

function drawFront() {
  const beaten = cloud("beaten", "#b9bdc4", points.filter((point) => !point.front));
  const front = cloud("on the front", "#d55e00", points.filter((point) => point.front));
  const layout = {
    height: 320,
    showlegend: true,
    xaxis: { title: { text: `bytes of ${memories}` }, rangemode: "tozero" },
    yaxis: { type: "log", title: { text: "µs" } },
  };
  return draw(document.querySelector(".front"), [beaten, front], layout);
}

Promise.all([drawHeatMap(), drawFront()]).then(() => {
  document.body.dataset.ready = "true";
});
