// The live charts.

import { find } from "./dom.js";
import * as format from "./format.js";
import { OUTCOMES } from "./samples.js";

/** @import { Sample } from "./types" */
/**
 * @typedef {object} Line
 * @property {string} label
 * @property {string} color the name of a CSS variable
 * @property {(sample: Sample) => number | null} value
 * @property {(sample: Sample) => number} [top] where its area ends, in a stack
 */

const SHORTEST_SECONDS = 30;
const POWERS_OF_TWO = Array.from({ length: 48 }, (_, power) => 2 ** power);

/** @returns {(samples: Sample[]) => void} draws every chart */
export function createCharts() {
  /** @type {Line[]} */
  const stack = OUTCOMES.map((name, index) => ({
    label: name,
    color: name,
    value: (sample) => sample.rates[name],
    top: (sample) => OUTCOMES.slice(0, index + 1).reduce((sum, below) => sum + sample.rates[below], 0),
  }));
  const charts = [
    // The tallest area is painted first, and the lower ones over it.
    chart("#traffic", 230, format.count, [
      ...stack.reverse(),
      { label: "origin calls", color: "text", value: (sample) => sample.originCalls },
    ]),
    chart("#latency", 170, format.latency, [
      { label: "median", color: "hit", value: (sample) => sample.median },
      { label: "p99", color: "miss", value: (sample) => sample.p99 },
    ]),
    chart("#memory", 170, format.bytes, [{ label: "in use", color: "pass", value: (sample) => sample.bytes }]),
  ];
  return (samples) => {
    for (const draw of charts) draw(samples);
  };
}

/**
 * @param {string} selector
 * @param {number} height
 * @param {(value: number) => string} describe
 * @param {Line[]} lines
 */
function chart(selector, height, describe, lines) {
  const holder = find(selector);
  /** @type {Sample[]} */
  let shown = [];
  const series = lines.map((line) => ({
    label: line.label,
    stroke: () => color(line.color),
    ...(line.top ? { fill: () => color(line.color), width: 0 } : { width: 2 }),
    points: { show: false },
    /** @type {uPlot.Series.Value} */
    value: (_plot, _top, _series, hovered) => {
      const sample = shown.at(hovered ?? -1);
      const value = sample ? line.value(sample) : null;
      return value === null ? "–" : describe(value);
    },
  }));
  const axis = { stroke: () => color("muted"), font: "11px Inter, system-ui, sans-serif", ticks: { show: false } };
  const plot = new uPlot(
    {
      width: holder.clientWidth,
      height,
      padding: [8, 8, 0, 0],
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      legend: { markers: { width: 0, fill: (_plot, index) => `var(--${lines[index - 1]?.color})` } },
      scales: {
        x: { range: (_plot, first, last) => [Math.min(first, last - SHORTEST_SECONDS), last] },
        y: { range: (_plot, _least, most) => [0, most * 1.1 || 1] },
      },
      axes: [
        { ...axis, size: 26, space: 90, grid: { show: false }, values: (_plot, times) => times.map(clockTime) },
        {
          ...axis,
          size: 62,
          ...(describe === format.bytes && { incrs: POWERS_OF_TWO }),
          grid: { stroke: () => color("line"), width: 1 },
          values: (_plot, values) => values.map(describe),
        },
      ],
      series: [{}, ...series],
    },
    [[], ...lines.map(() => [])],
    holder,
  );
  new ResizeObserver(() => plot.setSize({ width: holder.clientWidth, height })).observe(holder);
  return (/** @type {Sample[]} */ samples) => {
    shown = samples;
    plot.setData([samples.map((sample) => sample.time), ...lines.map((line) => samples.map(line.top ?? line.value))]);
  };
}

/** @param {string} name */
function color(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** @param {number} seconds */
function clockTime(seconds) {
  return new Date(seconds * 1000).toLocaleTimeString("en-GB");
}
