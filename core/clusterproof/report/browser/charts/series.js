// Convert the layers of plotting/charts.py to ECharts series. Besides its options, a series may
// have `describe(index)`, which returns a tooltip, and `getLink(index)`.
import { FORMATTERS } from "../format.js";

const GRAY = "#999999";
// ECharts draws a larger layer of one color and size as a single path.
const MAX_SEPARATE_POINTS = 400;
// The pixels of a matrix's image for each pixel of the page.
const IMAGE_SCALE = 2;
const BOX = "path://M-1 -1M1 1";

/** For each marker, a function that returns its symbol at the fraction `r` of the full size. */
export const SYMBOLS = {
  circle: (r) => `${BOX}M${-r} 0A${r} ${r} 0 0 0 ${r} 0A${r} ${r} 0 0 0 ${-r} 0Z`,
  square: (r) => `${BOX}M${-r} ${-r}H${r}V${r}H${-r}Z`,
  diamond: (r) => `${BOX}M0 ${-r}L${r} 0L0 ${r}L${-r} 0Z`,
  triangle: (r) => `${BOX}M0 ${-r}L${r} ${r}H${-r}Z`,
  line: () => `${BOX}M-1 -.12H1V.12H-1Z`,
  dashes: () => `${BOX}M-1 -.12H-.2V.12H-1ZM.2 -.12H1V.12H.2Z`,
  cross: (r) => {
    const [a, b] = [r / 2, r];
    const half = (s) => [0, -a, a, -b, b, -a, a, 0, b, a, a, b].map((value) => s * value);
    return `${BOX}M${half(1).join(" ")} ${half(-1).join(" ")}Z`;
  },
};
const NATIVE_SYMBOLS = {
  circle: "circle",
  square: "rect",
  diamond: "diamond",
  triangle: "triangle",
};
const BUILDERS = {
  points: buildPoints,
  lines: buildLines,
  polygons: buildPolygons,
  texts: buildTexts,
  rule: buildRule,
  tiles: buildTiles,
};

/** Build the series that draw `layer` of `plot`. */
export function buildSeries(layer, plot, locatePointer) {
  const common = { name: layer.label || undefined, progressive: 0, cursor: "default" };
  const series = [BUILDERS[layer.type](layer, plot, locatePointer)].flat();
  return series.map((each) => ({ ...common, silent: !each.describe, ...each }));
}

function getItem(values, index) {
  return Array.isArray(values) ? values[index] : values;
}

function getScaleColor({ colors, minimum, maximum }, value) {
  const index = Math.floor((colors.length * (value - minimum)) / (maximum - minimum || 1));
  return colors[Math.min(Math.max(index, 0), colors.length - 1)];
}

function buildPoints(layer, plot) {
  const { x, y, names = [], size = 8, marker = "circle", values, linkKey, linkValues } = layer;
  const getColor = (i) =>
    values ? getScaleColor(plot.colorScale, values[i]) : getItem(layer.color, i);
  const allPoints = [...x.keys()].filter((i) => x[i] !== null && y[i] !== null);
  const large = allPoints.length > MAX_SEPARATE_POINTS && !Array.isArray(size);
  const groups = new Map();
  for (const i of allPoints) {
    const key = large && getColor(i);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(i);
  }
  const border = { borderColor: values ? GRAY : "white", borderWidth: size < 7 ? 0 : 0.6 };
  const describePoint = (i) => {
    const coordinates = [
      [plot.x, x[i]],
      [plot.y, y[i]],
    ]
      .filter(([axis]) => axis.title && !axis.categories?.length && axis.hasTicks !== false)
      .map(([axis, value]) => `${axis.title}: ${FORMATTERS.number(value)}`);
    return [names[i], ...coordinates].join("\n");
  };
  return Array.from(groups, ([color, points]) => ({
    ...{ type: "scatter", large, largeThreshold: 0, clip: false },
    symbol: NATIVE_SYMBOLS[marker] ?? SYMBOLS[marker](1),
    symbolSize: Array.isArray(size) ? (_, { dataIndex }) => size[points[dataIndex]] : size,
    itemStyle: {
      color: color || (({ dataIndex }) => getColor(points[dataIndex])),
      opacity: layer.opacity ?? 1,
      ...border,
    },
    data: points.map((i) => [x[i], y[i]]),
    describe: names.length ? (index) => describePoint(points[index]) : null,
    ...(linkKey && {
      cursor: "pointer",
      getLink: (index) => ({ [linkKey]: (linkValues.length ? linkValues : names)[points[index]] }),
    }),
  }));
}

function buildLines({ x, y, color, width, isDashed }) {
  return {
    ...{ type: "line", symbol: "none", clip: false, itemStyle: { color } },
    lineStyle: { color, width, type: isDashed ? "dashed" : "solid" },
    data: x.map((value, i) => [value, y[i]]),
  };
}

/** Build a series whose items have `bounds`, as [x1, x2, y1, y2], which the axes must include. */
function buildCustomSeries(bounds, renderItem) {
  return { type: "custom", data: bounds, encode: { x: [0, 1], y: [2, 3] }, renderItem };
}

function buildPolygons({ vertices, color, names = [], opacity = 1 }) {
  const bounds = vertices.map((polygon) =>
    [0, 1].flatMap((axis) => {
      const values = polygon.map((vertex) => vertex[axis]);
      return [Math.min(...values), Math.max(...values)];
    }),
  );
  const renderItem = ({ dataIndex }, api) => ({
    type: "polygon",
    shape: { points: vertices[dataIndex].map((vertex) => api.coord(vertex)) },
    style: { fill: getItem(color, dataIndex), opacity },
    ignore: vertices[dataIndex].flat().includes(null),
  });
  const describe = names.length ? (index) => names[index] : null;
  return { ...buildCustomSeries(bounds, renderItem), describe };
}

function buildTexts({ x, y, texts, placement }) {
  const isCentered = placement === "center";
  return {
    ...{
      type: "scatter",
      symbolSize: 1,
      clip: false,
      itemStyle: { color: "transparent", opacity: 1 },
    },
    label: {
      ...{
        show: true,
        position: isCentered ? "inside" : placement,
        distance: 5,
        lineHeight: 12,
        fontSize: 11,
      },
      ...{ color: "#1d2329", textBorderColor: "white", textBorderWidth: 3 },
      formatter: ({ dataIndex }) => texts[dataIndex],
    },
    labelLayout: { hideOverlap: !isCentered },
    data: x.map((value, i) => [value, y[i]]),
  };
}

function buildRule({ x = null, y = null }) {
  return buildCustomSeries([[x, x, y, y]], ({ coordSys: grid }, api) => {
    const [left, top] = api.coord([x ?? 1, y ?? 1]);
    const vertical = { x1: left, x2: left, y1: grid.y, y2: grid.y + grid.height };
    const horizontal = { x1: grid.x, x2: grid.x + grid.width, y1: top, y2: top };
    const style = { stroke: GRAY, lineDash: [4, 3] };
    return { type: "line", shape: x === null ? horizontal : vertical, style };
  });
}

/** Draw the matrix as one image, which is fast at any size. */
function buildTiles(layer, { colorScale }, locatePointer) {
  const { values, rowNames, columnNames } = layer;
  const [rowCount, columnCount] = [values.length, values[0].length];
  const renderItem = (_, api) => {
    const [[x, y], [right, bottom]] = [
      [-0.5, -0.5],
      [columnCount - 0.5, rowCount - 0.5],
    ].map((corner) => api.coord(corner));
    const [width, height] = [right - x, bottom - y];
    const style = { image: renderImage(values, colorScale, width, height), x, y, width, height };
    return { type: "image", style, emphasisDisabled: true };
  };
  const describe = (_, seriesIndex) => {
    const [column, row] = locatePointer(seriesIndex).map(Math.round);
    const value = values[row]?.[column] ?? null;
    const hasValue = value !== null && colorScale.name;
    const valueText = hasValue && `${colorScale.name}: ${FORMATTERS.number(value)}`;
    return [rowNames[row], columnNames[column], valueText].filter(Boolean).join("\n");
  };
  const bounds = [-0.5, columnCount - 0.5, -0.5, rowCount - 0.5];
  return { ...buildCustomSeries([bounds], renderItem), describe };
}

/** Paint `values` at the aspect ratio of `width` and `height`, which an SVG image preserves. */
function renderImage(values, colorScale, width, height) {
  const canvas = document.createElement("canvas");
  Object.assign(canvas, { width: IMAGE_SCALE * width, height: IMAGE_SCALE * height });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  const [xStep, yStep] = [canvas.width / values[0].length, canvas.height / values.length];
  for (const [row, cells] of values.entries()) {
    for (const [column, value] of cells.entries()) {
      if (value === null) continue;
      const [x, y] = [Math.floor(column * xStep), Math.floor(row * yStep)];
      context.fillStyle = getScaleColor(colorScale, value);
      context.fillRect(x, y, Math.ceil(xStep), Math.ceil(yStep));
    }
  }
  return canvas.toDataURL();
}
