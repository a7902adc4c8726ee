// The charts of a selected gene or set, in the form that embedding.py gives all other charts.
import { computeZScores } from "./projection.js";

const MARKERS = ["circle", "square", "diamond", "triangle"];
const [MAX_LABELED_SAMPLES, MAX_LEGEND_ENTRIES] = [10, 24];
const [PLOT_WIDTH, PLOT_HEIGHT, ROW_HEIGHT] = [420, 280, 18];
const [JITTER_WIDTH, GOLDEN_RATIO] = [0.44, 0.618];

/** Plot the samples' `values` by class, with a bar at each median. */
export function buildStripChart(experiment, values, yTitle) {
  const { classes, classOf } = experiment;
  const x = values.map((_, i) => classOf[i] + JITTER_WIDTH * (((i * GOLDEN_RATIO) % 1) - 0.5));
  const medians = classes.map(({ samples }) => computeMedian(samples.map((i) => values[i])));
  const bars = {
    ...{ type: "lines", color: "#1d2329", width: 2 },
    x: medians.flatMap((_, index) => [index - 0.3, index + 0.3, null]),
    y: medians.flatMap((median) => [median, median, null]),
  };
  const y = medians.map((median, index) => (classes[index].name ? median : null));
  const trend = { type: "lines", color: "#999999", width: 1, x: [...y.keys()], y };
  const layers = [
    ...(experiment.isOrdinal ? [trend] : []),
    bars,
    ...buildPoints(experiment, x, values),
  ];
  const axis = {
    categories: classes.map(({ label }) => label),
    limits: [-0.5, classes.length - 0.5],
  };
  return {
    plots: [{ x: axis, y: { title: yTitle }, layers, width: PLOT_WIDTH, height: PLOT_HEIGHT }],
  };
}

/** Plot the samples along a set's axis and off it, and name the `misplaced` ones if they are few. */
export function buildPlaneChart(experiment, [alpha, beta], [reference, test], misplaced) {
  const named = misplaced.length <= MAX_LABELED_SAMPLES ? misplaced : [];
  const [x, y, texts] = [alpha, beta, experiment.sampleLabels].map((all) =>
    named.map((i) => all[i]),
  );
  const plot = {
    x: { title: `Alpha (0 is ${reference}, 1 is ${test})` },
    y: { title: "Beta (distance from the axis)" },
    layers: [
      ...[0, 1].map((value) => ({ type: "rule", x: value })),
      ...buildPoints(experiment, alpha, beta),
      { type: "texts", x, y, texts, placement: "top" },
    ],
  };
  const legend = buildLegend(experiment.classes, (index) => MARKERS[index % MARKERS.length]);
  return { plots: [{ ...plot, width: PLOT_WIDTH, height: PLOT_HEIGHT }], legend };
}

/** Draw the z-scores of `genes`, by class. Given a contrast's `roles`, only its samples are drawn. */
export function buildGeneHeatmap(experiment, genes, roles) {
  const { classes, classOf, zScale } = experiment;
  const samples = classes.flatMap((each) => each.samples).filter((i) => !roles || roles[i] >= 0);
  const values = genes.map((gene) => {
    const all = experiment.getValues(gene);
    return computeZScores(samples.map((sample) => all[sample]));
  });
  const rowNames = genes.map((gene) => experiment.getGeneName(gene));
  const columnNames = samples.map((sample) => experiment.samples[sample]);
  const classBar = {
    type: "polygons",
    vertices: samples.map((_, x) => [
      [x - 0.5, -1.3],
      [x + 0.5, -1.3],
      [x + 0.5, -0.7],
      [x - 0.5, -0.7],
    ]),
    color: samples.map((sample) => classes[classOf[sample]].color),
  };
  const plot = {
    x: {
      categories: samples.map((i) => experiment.sampleLabels[i]),
      limits: [-0.5, samples.length - 0.5],
    },
    y: { categories: rowNames, limits: [genes.length - 0.5, -1.3] },
    layers: [classBar, { type: "tiles", values, rowNames, columnNames }],
    ...{ colorScale: zScale, width: PLOT_WIDTH, height: ROW_HEIGHT * (genes.length + 0.8) },
  };
  const shownClasses = classes.filter((_, index) => samples.some((i) => classOf[i] === index));
  return { plots: [plot], legend: buildLegend(shownClasses, () => "square"), colorBar: zScale };
}

function buildPoints({ classes, samples: names }, x, y) {
  return classes.map(({ label, color, samples }, index) => ({
    ...{ type: "points", label, color, marker: MARKERS[index % MARKERS.length] },
    size: names.length > 40 ? 7 : 10,
    x: samples.map((sample) => x[sample]),
    y: samples.map((sample) => y[sample]),
    names: samples.map((sample) => names[sample]),
  }));
}

function buildLegend(classes, getMarker) {
  if (classes.length > MAX_LEGEND_ENTRIES) return [];
  return classes.map(({ label, color }, i) => ({ label, color, size: 10, marker: getMarker(i) }));
}

function computeMedian(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}
