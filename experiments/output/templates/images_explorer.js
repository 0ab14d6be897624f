// An image under each schedule, with its place on the log SNR curves.

function unpack({ unit, values }) {
  const bytes = new DataView(Uint8Array.from(atob(values), (c) => c.charCodeAt(0)).buffer);
  return Float32Array.from({ length: bytes.byteLength / 2 }, (_, i) => bytes.getInt16(2 * i, true) * unit);
}

function exploreImages(form, data) {
  const [channels, height, width] = data.shape;
  const area = height * width;
  const [clean, noise] = [unpack(data.clean), unpack(data.noise)];
  const figures = form.querySelectorAll("figure");
  const steps = data.schedules[0].t.t;
  const logSnr = data.schedules.map(({ t }) => steps.map((_, i) => Math.log(snrAt(t, i))));
  const finite = logSnr.flat().filter(Number.isFinite);
  const [low, high] = [Math.max(Math.min(-1, ...finite), -40), Math.max(1, ...finite)];
  const x = (t) => 46 + (340 * t) / steps.at(-1);
  const y = (value) => 240 - (230 * (Math.min(Math.max(value, low), high) - low)) / (high - low);

  const chart = form.querySelector("svg");
  for (const value of ticks(low, high)) {
    shape(chart, "line", { class: "rule", x1: 46, x2: 386, y1: y(value), y2: y(value) });
    shape(chart, "text", { x: 40, y: y(value) + 4, "text-anchor": "end" }, readable(value));
  }
  for (const t of ticks(0, steps.at(-1)).filter(Number.isInteger)) {
    shape(chart, "text", { x: x(t), y: 257, "text-anchor": "middle" }, t);
  }
  shape(chart, "text", { x: 216, y: 275, "text-anchor": "middle" }, "timestep t");
  shape(chart, "text", { transform: "translate(12 145) rotate(-90)" }, "ln SNR");
  const marks = logSnr.map((values, s) => {
    const group = shape(chart, "g", { class: figures[s].className });
    const points = values.flatMap((value, i) => (Number.isFinite(value) ? [x(steps[i]), y(value)] : []));
    shape(group, "polyline", { class: "curve", points: points.join(" ") });
    return shape(group, "circle", { class: "mark", r: 5 });
  });

  function paint(canvas, levels, index) {
    const gain = 127.5 / (levels.divisor?.[index] ?? 1);
    const [a, sigma] = [levels.signal[index] * gain, levels.noise[index] * gain];
    const picture = new ImageData(width, height);
    const first = form.elements.image.selectedIndex * channels * area;
    picture.data.fill(255);
    for (let c = 0; c < 3; c++) {
      const plane = first + (c % channels) * area;
      for (let i = 0; i < area; i++) {
        picture.data[4 * i + c] = a * clean[plane + i] + sigma * noise[plane + i] + 127.5;
      }
    }
    canvas.getContext("2d").putImageData(picture, 0, 0);
  }

  form.elements.step.value = (steps.length - 1) >> 1;
  return () => {
    const index = form.elements.step.valueAsNumber;
    form.elements.t.value = steps[index];
    form.elements.step.ariaValueText = `t = ${steps[index]}`;
    data.schedules.forEach((schedule, s) => {
      const levels = schedule[form.elements.hold.value] ?? schedule.t;
      const snr = snrAt(levels, index);
      paint(figures[s].querySelector("canvas"), levels, index);
      figures[s].querySelector("span").textContent = `t = ${levels.t[index]}\nSNR ${readable(snr)}`;
      place(marks[s], { cx: x(levels.t[index]), cy: y(Math.log(snr)) });
    });
  };
}
