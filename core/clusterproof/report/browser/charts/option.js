// Lay out a chart's heading, legend and plots as an ECharts option. All lengths are in pixels.
import { FORMATTERS } from "../format.js";
import { buildSeries, SYMBOLS } from "./series.js";

const FONT_FAMILY = "Helvetica, Arial, sans-serif";
const [FONT_SIZE, MIN_FONT_SIZE, LINE_HEIGHT, LEGEND_ROW_HEIGHT] = [12, 6, 16, 24];
const [TEXT_COLOR, AXIS_COLOR, GRID_COLOR] = ["#1d2329", "#85919d", "#edf0f3"];
const [PADDING, TICK_WIDTH, LEGEND_ICON_SIZE, LEGEND_GAP] = [12, 44, 18, 12];
// A plot may be this much wider or narrower than its width in a file.
const [MAX_STRETCH, MIN_STRETCH] = [2, 0.6];
const MAX_LABEL_FRACTION = 0.46;
const textContext = document.createElement("canvas").getContext("2d");

/**
 * Return the `option` that draws `chart` at `width`, and the `height` that it needs.
 * `heading` has the title and subtitles of a saved figure, and `locatePointer(seriesIndex)`
 * returns the data coordinates of the pointer.
 */
export function buildOption(chart, width, { heading, locatePointer }) {
  const option = { title: [], grid: [], xAxis: [], yAxis: [], series: [] };
  let top = heading ? addHeading(option, heading, width) : 0;
  const fitCount = Math.floor(width / (MIN_STRETCH * chart.plots[0].width + TICK_WIDTH));
  const columnCount = Math.max(Math.min(chart.columnCount ?? 1, fitCount), 1);
  const cellWidth = Math.floor(width / columnCount);
  top = addLegend(option, chart, width, top);
  for (let start = 0; start < chart.plots.length; start += columnCount) {
    const heights = chart.plots.slice(start, start + columnCount).map((plot, column) => {
      const index = option.grid.length;
      const series = plot.layers.flatMap((layer) => buildSeries(layer, plot, locatePointer));
      const indices = { xAxisIndex: index, yAxisIndex: index };
      option.series.push(...series.map((each, order) => ({ ...each, ...indices, z: order + 2 })));
      return addPlot(option, plot, { left: column * cellWidth, top, width: cellWidth });
    });
    top += Math.max(...heights);
  }
  const formatTooltip = ({ seriesIndex, dataIndex }) => {
    const text = option.series[seriesIndex].describe(dataIndex, seriesIndex);
    // ECharts would parse a string as HTML.
    return text && Object.assign(document.createElement("div"), { textContent: text });
  };
  const extraCssText = "white-space: pre-line; max-width: 300px; z-index: 5";
  option.tooltip = { formatter: formatTooltip, confine: true, extraCssText, transitionDuration: 0 };
  option.textStyle = { fontFamily: FONT_FAMILY };
  return { option: { ...option, animation: false }, height: Math.ceil(top) };
}

function measureWidth(texts, fontSize = FONT_SIZE, weight = "") {
  textContext.font = `${weight} ${fontSize}px ${FONT_FAMILY}`;
  const lines = texts.flatMap((text) => text.split("\n"));
  return Math.max(0, ...lines.map((line) => textContext.measureText(line).width));
}

/** Break `text` between words, since ECharts does not wrap an axis's title. */
function wrapText(text, width) {
  const lines = [];
  for (const word of text.split(" ")) {
    const extended = `${lines.at(-1)} ${word}`;
    if (lines.length && measureWidth([extended]) <= width) lines[lines.length - 1] = extended;
    else lines.push(word);
  }
  return lines.join("\n");
}

/** Add a text that wraps at `width`, and return its height. */
function addText(option, text, { left, top, width }, style) {
  const countLines = (line) =>
    Math.ceil((1.1 * measureWidth([line], style.fontSize, style.fontWeight)) / width);
  const lineHeight = style.fontSize + 4;
  const textStyle = { color: TEXT_COLOR, width, overflow: "break", lineHeight, ...style };
  option.title.push({ text, left, top, padding: 0, textStyle });
  return lineHeight * text.split("\n").reduce((sum, line) => sum + countLines(line), 0);
}

function addHeading(option, { title, subtitles }, width) {
  const box = { left: PADDING, top: PADDING, width: width - 2 * PADDING };
  box.top += addText(option, title, box, { fontSize: 16, fontWeight: "bold" });
  for (const text of subtitles)
    box.top += addText(option, text, box, { fontSize: FONT_SIZE, fontWeight: "normal" });
  return box.top + PADDING / 2;
}

/** Add the legend and the color bar, and return the position below them. */
function addLegend(option, { legend = [], colorBar }, width, top) {
  const textStyle = { color: TEXT_COLOR, fontSize: FONT_SIZE };
  // ECharts shows only the entries that name a series, and a color bar must have a target.
  for (const name of [undefined, ...legend.map(({ label }) => label)])
    option.series.push({ type: "scatter", name, data: [] });
  const data = legend.map(({ label, color, size, marker }) => ({
    name: label,
    icon: SYMBOLS[marker](size / LEGEND_ICON_SIZE),
    itemStyle: { color, borderWidth: 0, opacity: 1 },
  }));
  let [rowCount, x] = [0, Infinity];
  for (const { label } of legend) {
    const itemWidth = LEGEND_ICON_SIZE + 5 + measureWidth([label]);
    if (x + itemWidth > width - 2 * PADDING) [rowCount, x] = [rowCount + 1, 0];
    x += itemWidth + LEGEND_GAP;
  }
  const sizes = { itemWidth: LEGEND_ICON_SIZE, itemHeight: LEGEND_ICON_SIZE, itemGap: LEGEND_GAP };
  const box = { left: PADDING, top, width: width - 2 * PADDING, padding: 0 };
  option.legend = { ...box, ...sizes, data, textStyle };
  const bottom = top + rowCount * LEGEND_ROW_HEIGHT + Math.max(rowCount - 1, 0) * 6;
  if (!colorBar) return bottom;
  const [low, high] = [colorBar.minimum, colorBar.maximum].map(FORMATTERS.number);
  option.visualMap = {
    ...{ type: "continuous", orient: "horizontal", seriesIndex: 0, hoverLink: false },
    ...{ left: PADDING, top: bottom + 2, padding: 0, itemWidth: 10, itemHeight: 100, textStyle },
    text: [high, `${colorBar.name}   ${low}`],
    inRange: { color: colorBar.colors },
  };
  return bottom + LEGEND_ROW_HEIGHT;
}

/** Add the grid and the axes of `plot` within `cell`, and return the height that they take. */
function addPlot(option, plot, cell) {
  const gridIndex = option.grid.length;
  const y = fitLabels(plot.y, plot.height, false, MAX_LABEL_FRACTION * cell.width);
  const yDepth = y.depth + (plot.y.title ? LINE_HEIGHT + 6 : 0);
  const width = Math.min(cell.width - yDepth - 2.5 * PADDING, MAX_STRETCH * plot.width);
  const x = fitLabels(plot.x, width, true, 160);
  const left = cell.left + (cell.width - width - yDepth) / 2 + (plot.y.isOpposite ? 0 : yDepth);
  const titleWidth = 2 * Math.min(left - cell.left, cell.left + cell.width - left - width) + width;
  const xTitle = wrapText(plot.x.title ?? "", titleWidth);
  const xDepth = x.depth + (xTitle ? xTitle.split("\n").length * LINE_HEIGHT + 6 : 0);
  let top = cell.top + PADDING;
  const titleStyle = { fontSize: FONT_SIZE, fontWeight: "bold" };
  if (plot.title) top += addText(option, plot.title, { left, top, width }, titleStyle) + 4;
  if (plot.x.isOpposite) top += xDepth;
  option.grid.push({ left, top, width, height: plot.height, outerBoundsMode: "none" });
  option.xAxis.push({ gridIndex, ...buildAxis(plot.x, x, ["bottom", "top"]), name: xTitle });
  option.yAxis.push({ gridIndex, ...buildAxis(plot.y, y, ["left", "right"]) });
  return top + plot.height + (plot.x.isOpposite ? 0 : xDepth) + PADDING / 2 - cell.top;
}

/** Return the `style` of an axis's labels, and their `depth` across the axis. */
function fitLabels({ categories = [], limits, hasTicks = true }, length, isX, maxDepth) {
  if (!hasTicks) return { depth: 2, style: { show: false } };
  if (!categories.length) {
    const style = { formatter: formatTick, hideOverlap: true };
    // An explicit limit is rarely a round number.
    if (limits) [style.showMinLabel, style.showMaxLabel] = sortLimits(limits).map(Number.isInteger);
    const tickCount = length < (isX ? 250 : 150) ? 2 : 5;
    return { depth: isX ? LINE_HEIGHT + 6 : TICK_WIDTH, style, tickCount };
  }
  const indices = [...categories.keys()].filter((index) => categories[index]);
  const span = Math.abs(limits[1] - limits[0]);
  const slot = (length * Math.min(span, ...indices.slice(1).map((v, i) => v - indices[i]))) / span;
  const fontSize = Math.min(FONT_SIZE, Math.floor(slot));
  if (fontSize < MIN_FONT_SIZE || !indices.length) return { depth: 0, style: { show: false } };
  const labelWidth = Math.ceil(measureWidth(categories, fontSize)) + 2;
  const style = {
    customValues: indices,
    formatter: (index) => categories[index],
    fontSize,
    lineHeight: fontSize,
  };
  if (isX && labelWidth < slot) {
    const lineCount = Math.max(...categories.map((text) => text.split("\n").length));
    return { depth: lineCount * LINE_HEIGHT + 6, style };
  }
  const width = Math.min(labelWidth, maxDepth);
  const lineCount = Math.floor(slot / fontSize);
  const overflow = lineCount > 1 ? { overflow: "break", height: lineCount * fontSize } : {};
  Object.assign(style, { width, overflow: "truncate", lineOverflow: "truncate", ...overflow });
  return { depth: width + 8, style: { ...style, rotate: isX ? 90 : 0 } };
}

function buildAxis(axis, { depth, style, tickCount }, sides) {
  const [min, max] = axis.limits ? sortLimits(axis.limits) : [];
  const hasNumbers = Boolean(tickCount);
  const lineStyle = { color: AXIS_COLOR };
  return {
    ...{ type: "value", min, max, scale: true, splitNumber: tickCount },
    inverse: axis.limits?.[0] > axis.limits?.[1],
    position: sides[axis.isOpposite ? 1 : 0],
    ...{ name: axis.title, nameLocation: "middle", nameGap: depth + 4, nameMoveOverlap: false },
    nameTextStyle: { color: TEXT_COLOR, fontSize: FONT_SIZE, lineHeight: LINE_HEIGHT },
    axisLine: { show: hasNumbers || Boolean(axis.title), onZero: false, lineStyle },
    axisTick: { show: false },
    axisLabel: { color: TEXT_COLOR, fontSize: FONT_SIZE, margin: 6, ...style },
    splitLine: { show: hasNumbers, lineStyle: { color: GRID_COLOR } },
  };
}

function sortLimits(limits) {
  return limits.toSorted((a, b) => a - b);
}

function formatTick(value) {
  const options = { maximumSignificantDigits: 4, notation: "compact" };
  return Math.abs(value) < 1e4
    ? `${Number(value.toPrecision(6))}`
    : value.toLocaleString("en", options);
}
