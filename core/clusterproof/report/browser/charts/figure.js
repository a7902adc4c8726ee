// A figure: its text, its chart, and buttons that save it with a heading that identifies it.
import { CustomChart, LineChart, ScatterChart } from "echarts/charts";
import {
  GridSimpleComponent,
  LegendPlainComponent,
  TitleComponent,
  TooltipComponent,
  VisualMapContinuousComponent,
} from "echarts/components";
import { init, use } from "echarts/core";
import { LabelLayout } from "echarts/features";
import { SVGRenderer } from "echarts/renderers";
import { addButton, addCaption, addElement, addSelect, downloadBlob, getContext } from "../dom.js";
import { buildLink } from "../navigation.js";
import { buildOption } from "./option.js";

use([CustomChart, LineChart, ScatterChart, LabelLayout, SVGRenderer]);
use([GridSimpleComponent, LegendPlainComponent, TitleComponent, TooltipComponent]);
use([VisualMapContinuousComponent]);

const PNG_SCALE = 3;
const MAX_PNG_DIMENSION = 8000;
const MIN_SAVED_WIDTH = 720;

/** A chart element, which redraws when its width changes and frees ECharts when it is removed. */
class ChartElement extends HTMLElement {
  #observer = new ResizeObserver(() => this.clientWidth === this.#width || this.#draw());
  #instance = null;
  #width = 0;
  #pointer = [0, 0];

  /** Show `chart`, which has the fields of `Layout` in plotting/layout.py. */
  show(chart) {
    this.chart = chart;
    this.#draw();
    this.#observer.observe(this.parentElement);
  }

  disconnectedCallback() {
    this.#observer.disconnect();
    this.#instance?.dispose();
  }

  #draw() {
    if (!this.clientWidth) return;
    this.#width = this.clientWidth;
    const locatePointer = (seriesIndex) =>
      this.#instance.convertFromPixel({ seriesIndex }, this.#pointer);
    const { option, height } = buildOption(this.chart, this.#width, { locatePointer });
    const size = { width: this.#width, height };
    this.#instance ??= this.#createInstance(size);
    this.#instance.resize(size);
    this.#instance.setOption(option, { notMerge: true });
    this.series = option.series;
    // The view box lets the chart shrink to the width of a printed page.
    this.querySelector("svg").setAttribute("viewBox", `0 0 ${this.#width} ${height}`);
  }

  #createInstance(size) {
    const instance = init(this, null, { renderer: "svg", ...size });
    instance.getZr().on("mousemove", (event) => (this.#pointer = [event.offsetX, event.offsetY]));
    instance.on("click", ({ seriesIndex, dataIndex }) => {
      const link = this.series[seriesIndex]?.getLink?.(dataIndex);
      if (link) location.hash = buildLink(link);
    });
    return instance;
  }
}
customElements.define("report-chart", ChartElement);

/** Add a figure with the fields of `FigureSpec` in content.py, and its `chart`. */
export function addFigure(parent, { name, title, caption, warning, isWide, chart }) {
  const attributes = { class: `card${isWide ? " wide" : ""}`, "data-name": name };
  const figure = addElement(parent, "figure", attributes);
  const toolbar = addElement(figure, "div", { class: "toolbar" });
  addElement(toolbar, "h3", {}, title);
  if (chart.placeholder) {
    addElement(figure, "p", { class: "placeholder" }, chart.placeholder);
    return figure;
  }
  if (warning) addElement(figure, "p", { class: "warning" }, warning);
  const element = addElement(figure, "report-chart", { role: "img", "aria-label": title });
  addCaption(addElement(figure, "figcaption"), caption);
  const variants = chart.variants ?? [["", chart]];
  if (variants.length > 1) {
    const names = variants.map(([variantName]) => variantName);
    addSelect(toolbar, chart.label, names, (index) => element.show(variants[index][1]));
  }
  const renderSvg = () => {
    const variant = toolbar.querySelector("select")?.value;
    const subtitles = [getContext(figure), variant && `${chart.label} ${variant}`, warning];
    const width = Math.max(element.clientWidth, MIN_SAVED_WIDTH);
    return renderSvgText(element.chart, width, { title, subtitles: subtitles.filter(Boolean) });
  };
  addButton(toolbar, "SVG", () => {
    downloadBlob(new Blob([renderSvg()], { type: "image/svg+xml" }), name, "svg");
  });
  addButton(toolbar, "PNG", async () => downloadBlob(await renderPng(renderSvg()), name, "png"));
  // Drawing waits until the neighboring blocks exist, since they determine the width.
  element.chart = variants[0][1];
  queueMicrotask(() => element.isConnected && element.show(element.chart));
  return figure;
}

function renderSvgText(chart, width, heading) {
  const { option, height } = buildOption(chart, width, { heading });
  const instance = init(null, null, { renderer: "svg", ssr: true, width, height });
  instance.setOption({ ...option, backgroundColor: "white" });
  const text = instance.renderToSVGString();
  instance.dispose();
  // XML forbids control characters.
  return text.replace(/\p{Cc}/gu, " ").toWellFormed();
}

async function renderPng(svgText) {
  const image = new Image();
  image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(svgText)}`;
  await image.decode();
  const scale = Math.min(PNG_SCALE, MAX_PNG_DIMENSION / Math.max(image.width, image.height));
  const canvas = document.createElement("canvas");
  Object.assign(canvas, { width: scale * image.width, height: scale * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}
