// The line chart of the reports and the console, on uPlot. Lines are drawn on its canvas. Ranges, marks and
// the tooltip are elements, so that styles colour them and their words stay text.

/**
 * @typedef {object} Line
 * @property {string} name
 * @property {string} ink A class that sets `--ink`.
 * @property {[number, number | null][]} points In order of x.
 * @property {boolean} [filled]
 * @property {boolean} [dashed]
 *
 * @typedef {object} Note A range of x or, without `to`, one place.
 * @property {"shade" | "bar" | "mark" | "pin"} shape
 * @property {string} ink
 * @property {number} from
 * @property {number} [to]
 * @property {string} [label] Always shown, where there is room.
 * @property {string} [detail] Shown under the pointer.
 *
 * @typedef {object} Axis
 * @property {number} [low]
 * @property {number} [high]
 * @property {string[]} [labels] What 0, 1, 2 and so on stand for.
 * @property {(value: number) => string} [tick]
 * @property {(value: number) => string} [tip]
 *
 * @typedef {object} Drawing
 * @property {Axis} x
 * @property {Axis} y
 * @property {Line[]} lines Earlier ones lie on top.
 * @property {Note[]} notes
 * @property {boolean} [bare] With no axes, as a sparkline.
 */

/** A line with no more points than this shows each of them. */
const MOST_DOTS = 24;
/** In pixels. */
const NEAR = 5;
const LABEL_ROOM = 84;

const plainNumber = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
const largeNumber = new Intl.NumberFormat("en", { maximumSignificantDigits: 4, notation: "scientific" });

/** @param {number} value */
function plain(value) {
  const size = Math.abs(value);
  if (size >= 1e5 && size < 1e10) return Math.round(value).toLocaleString("en");
  return (size >= 1e10 || (size > 0 && size < 1e-5) ? largeNumber : plainNumber).format(value);
}

/** @param {string} classes @param {...(string | Node)} children */
function box(classes, ...children) {
  const made = document.createElement("div");
  made.className = classes;
  made.append(...children);
  return made;
}

/** @param {Axis} axis @param {number} value */
function wordsAt(axis, value) {
  return axis.labels?.[value] ?? (axis.tip ?? plain)(value);
}

export class Chart {
  #host;
  #drawing;
  /** @type {uPlot | undefined} */
  #plot;
  /** What the plot was made for. Any other lines need a new one. */
  #shape = "";
  #notes = box("chart-notes");
  #tip = box("chart-tip");
  #sizes = new ResizeObserver(() => this.#plot?.setSize(this.#size()));
  #themes = new MutationObserver(() => this.#remake());
  #ended = new AbortController();

  /** @param {HTMLElement} host @param {Drawing} drawing */
  constructor(host, drawing) {
    this.#host = host;
    this.#drawing = drawing;
    this.#tip.hidden = true;
    this.draw(drawing);
    this.#sizes.observe(host);
    this.#themes.observe(document.documentElement, { attributeFilter: ["data-theme"] });
    const scheme = matchMedia("(prefers-color-scheme: dark)");
    scheme.addEventListener("change", () => this.#remake(), { signal: this.#ended.signal });
  }

  /** @param {Drawing} drawing */
  draw(drawing) {
    const shape = JSON.stringify(drawing.lines.map((line) => [line.name, line.ink]));
    this.#drawing = drawing;
    if (this.#plot && shape === this.#shape) {
      this.#plot.setData(this.#data());
    } else {
      this.#shape = shape;
      this.#remake();
    }
  }

  destroy() {
    this.#sizes.disconnect();
    this.#themes.disconnect();
    this.#ended.abort();
    this.#plot?.destroy();
  }

  /** The value of x below a pointer, kept within the axis. @param {{ clientX: number }} pointer */
  valueAt({ clientX }) {
    const { left = 0, width = 0 } = this.#plot?.over.getBoundingClientRect() ?? {};
    return this.#plot?.posToVal(Math.min(Math.max(clientX - left, 0), width), "x") ?? 0;
  }

  /** Moves the cursor, as a pointer would. @param {number | undefined} value */
  pointAt(value) {
    this.#plot?.setCursor({ left: value === undefined ? -10 : this.#plot.valToPos(value, "x"), top: 20 });
  }

  #size() {
    return { width: this.#host.clientWidth, height: this.#host.clientHeight };
  }

  /** @returns {uPlot.AlignedData} */
  #data() {
    const tables = this.#drawing.lines.map(({ points }) => [points.map(([x]) => x), points.map(([, y]) => y)]);
    return tables.length ? uPlot.join(/** @type {uPlot.AlignedData[]} */ (tables.reverse())) : [[]];
  }

  /** A canvas knows no styles, so an element finds the colour. @param {string} ink */
  #colour(ink, opacity = 1) {
    const probe = this.#host.appendChild(box(`chart-probe ${ink}`));
    const [red, green, blue] = getComputedStyle(probe).color.match(/[\d.]+/g) ?? [];
    probe.remove();
    return `rgb(${red} ${green} ${blue} / ${opacity})`;
  }

  /** @param {Line} line @returns {uPlot.Series} */
  #series({ ink, points, filled, dashed }) {
    const [stroke, strong, faint] = [1, 0.26, 0.02].map((opacity) => this.#colour(ink, opacity));
    /** @param {uPlot} plot */
    const fade = ({ ctx, bbox }) => {
      const gradient = ctx.createLinearGradient(0, bbox.top, 0, bbox.top + bbox.height);
      gradient.addColorStop(0, strong);
      gradient.addColorStop(1, faint);
      return gradient;
    };
    return {
      stroke,
      width: filled ? 1.75 : 1.35,
      fill: filled ? fade : undefined,
      dash: dashed ? [3 * devicePixelRatio, 3 * devicePixelRatio] : undefined,
      points: { show: !this.#drawing.bare && points.length <= MOST_DOTS, size: 5, fill: stroke },
    };
  }

  /** @returns {uPlot.Axis[]} */
  #axes() {
    const { x, bare } = this.#drawing;
    const common = {
      show: !bare,
      stroke: this.#colour("chart-words"),
      font: `11px ${getComputedStyle(this.#host).fontFamily}`,
      grid: { stroke: this.#colour("chart-words", 0.14), width: 1 },
      ticks: { show: false },
    };
    /** @param {"x" | "y"} side @returns {uPlot.Axis.Values} */
    const values = (side) => (_, splits) => {
      const { labels, tick = plain } = this.#drawing[side];
      return splits.map((value) => (labels ? (labels[value]?.slice(0, 12) ?? "") : tick(value)));
    };
    const widest = (/** @type {string[] | null} */ ticks) => Math.max(2, ...(ticks ?? []).map((it) => it.length));
    const steps = x.labels ? { incrs: [1, 2, 5, 10, 20, 50, 100], space: 8 * widest(x.labels) } : { space: 84 };
    return [
      { ...common, ...steps, values: values("x"), gap: 14, size: x.tick ? 44 : 30, lineGap: 1.4 },
      { ...common, values: values("y"), space: 36, size: (_, ticks) => 12 + 6.6 * widest(ticks) },
    ];
  }

  /** @param {number | null} least @param {number | null} most @returns {uPlot.Range.MinMax} */
  #xRange(least, most) {
    const { labels, low = Infinity, high = -Infinity } = this.#drawing.x;
    const [from, to] = [Math.min(least ?? 0, low), Math.max(most ?? 1, high)];
    return labels ? [-0.5, labels.length - 0.5] : from < to ? [from, to] : [from - 1, to + 1];
  }

  /** @param {number | null} least @param {number | null} most */
  #yRange(least, most) {
    const { low = Infinity, high = -Infinity } = this.#drawing.y;
    return uPlot.rangeNum(Math.min(least ?? 0, low), Math.max(most ?? 1, high), 0.1, true);
  }

  #remake() {
    const { lines, bare } = this.#drawing;
    this.#plot?.destroy();
    this.#plot = new uPlot(
      {
        ...this.#size(),
        padding: bare ? [2, 0, 0, 0] : [18, 26, 0, 0],
        legend: { show: false },
        cursor: { show: !bare, y: false, drag: { x: false, y: false }, bind: { dblclick: () => null } },
        scales: {
          x: { time: false, range: (_, least, most) => this.#xRange(least, most) },
          y: { range: (_, least, most) => this.#yRange(least, most) },
        },
        series: [{}, ...lines.map((line) => this.#series(line)).reverse()],
        axes: this.#axes(),
        hooks: { draw: [(plot) => this.#placeNotes(plot)], setCursor: [(plot) => this.#placeTip(plot)] },
      },
      this.#data(),
      this.#host,
    );
    this.#plot.over.append(this.#notes, this.#tip);
  }

  /** @param {uPlot} plot */
  #placeNotes(plot) {
    const width = plot.bbox.width / uPlot.pxRatio;
    /** @type {number[]} */
    const labelled = [];
    // The latest have the first claim on room for a label.
    const placed = this.#drawing.notes.toReversed().flatMap(({ shape, ink, from, to = from, label }) => {
      const [start, end] = [plot.valToPos(from, "x"), plot.valToPos(to, "x")];
      if (end < 0 || start > width + 1) return [];
      const [left, note] = [Math.max(start, 0), box(`${shape} ${ink}`)];
      note.style.left = `${left}px`;
      note.style.width = `${Math.min(end, width) - left}px`;
      const labelLeft = Math.min(left, width - LABEL_ROOM);
      if (label && labelled.every((other) => Math.abs(other - labelLeft) > LABEL_ROOM)) {
        note.append(box(labelLeft < left ? "chart-label flush" : "chart-label", label));
        labelled.push(labelLeft);
      }
      return [note];
    });
    this.#notes.replaceChildren(...placed.reverse());
  }

  /** @param {uPlot} plot */
  #placeTip(plot) {
    const [{ idx: index, left = -1 }, { x, y, lines, notes }] = [plot.cursor, this.#drawing];
    this.#tip.hidden = index == null || left < 0;
    if (index == null || left < 0) return;
    const figures = lines.flatMap(({ name, ink }, place) => {
      const value = plot.data[lines.length - place][index];
      return value == null ? [] : [box(`chart-figure ${ink}`, box("", name), box("", wordsAt(y, value)))];
    });
    const details = notes.flatMap(({ ink, from, to = from, detail }) => {
      const isNear = plot.valToPos(from, "x") - NEAR <= left && left <= plot.valToPos(to, "x") + NEAR;
      return detail && isNear ? [box(`chart-detail ${ink}`, detail)] : [];
    });
    this.#tip.replaceChildren(box("chart-heading", wordsAt(x, plot.data[0][index])), ...figures, ...details.slice(-4));
    const [room, size] = [plot.over.clientWidth, this.#tip.offsetWidth];
    this.#tip.style.left = `${left + 14 + size < room ? left + 14 : Math.max(left - 14 - size, -30)}px`;
  }
}

// A report's charts come with the page.
for (const host of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("[data-drawing]"))) {
  new Chart(host, JSON.parse(host.dataset.drawing ?? ""));
}
