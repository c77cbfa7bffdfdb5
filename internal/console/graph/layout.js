// dagre copies only plain data with this, which the engine lacks.
const structuredClone = value => JSON.parse(JSON.stringify(value));

// layout takes and returns JSON. Boxes and labels are placed by their centres.
function layout(request) {
  const { spacing, boxes, links } = JSON.parse(request);
  const graph = new dagre.graphlib.Graph({ multigraph: true }).setGraph(spacing);
  boxes.forEach((box, i) => graph.setNode("s" + i, box));
  links.forEach((link, i) => graph.setEdge("s" + link.from, "s" + link.to, Object.assign(link.label, { labelpos: "c" }), "l" + i));
  dagre.layout(graph);
  const { width, height } = graph.graph();
  return JSON.stringify({ width, height, boxes, links: links.map(link => ({ label: link.label, points: link.label.points })) });
}
