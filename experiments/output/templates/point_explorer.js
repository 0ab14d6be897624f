// One point in the plane: q(x_t | x_0), a sample from it, and a cloud of others.

function explorePoint(form, data) {
  const field = form.elements;
  const plane = form.querySelector("svg");
  const pair = (name) => ["x", "y"].map((axis) => field[name + axis].valueAsNumber || 0);
  const written = (values) => `(${values.map((value) => readable(value, 7)).join(", ")})`;
  let [t, shown, reach, draws] = [data.t, null, 4, 0];

  function setPair(name, values) {
    [field[name + "x"].value, field[name + "y"].value] = values.map((value) => readable(value, 3));
    draw();
  }

  // A change of schedule keeps t, as nearly as the new one allows.
  function chosenLevels() {
    const option = field.schedule.selectedIndex;
    const levels = option ? data.schedules[option - 1].levels : data.constant[field.beta.value];
    if (levels !== shown) {
      field.step.max = levels.t.length - 1;
      field.step.value = levels.t.findLastIndex((step) => step <= t);
    }
    field.beta.disabled = option > 0;
    return (shown = levels);
  }

  function draw() {
    const [levels, index, x0] = [chosenLevels(), field.step.valueAsNumber, pair("x0")];
    const [a, sigma] = [levels.signal[index], levels.noise[index]];
    const noised = (noise) => x0.map((value, axis) => a * value + sigma * noise[axis]);
    const [mean, sample] = [noised([0, 0]), noised(pair("noise"))];
    field.t.value = t = levels.t[index];
    field.step.ariaValueText = `t = ${t}`;
    field.beta.ariaValueText = field.betaShown.value = data.betas[field.beta.value];
    field.mean.value = written(mean);
    field.variance.value = readable(sigma ** 2, 7);
    field.snr.value = readable(snrAt(levels, index), 7);
    field.sample.value = written(sample);

    reach = Math.max(4, 3 * sigma, ...x0.map((value) => 1.05 * Math.abs(value)));
    const at = ([x, y]) => ({ cx: 200 + (200 * x) / reach, cy: 200 - (200 * y) / reach });
    plane.replaceChildren();
    for (const value of ticks(-reach, reach)) {
      const { cx, cy } = at([value, value]);
      shape(plane, "path", { class: "rule", d: `M${cx} 0V400M0 ${cy}H400` });
      shape(plane, "text", { x: cx + 3, y: 396 }, readable(value));
      shape(plane, "text", { x: 3, y: cy - 3 }, value > -reach ? readable(value) : "");
    }
    for (let i = 0; i < data.draws.length; i += 2) {
      shape(plane, "circle", { class: "cloud", r: 1.6, ...at(noised(data.draws.slice(i, i + 2))) });
    }
    shape(plane, "circle", { class: "curve colour-2", r: (400 * sigma) / reach, ...at(mean) });
    const marks = [
      ["handle", 9, x0, "clean point"],
      ["mark colour-2", 5, mean, "mean and 2σ ellipse"],
      ["mark colour-3", 5, sample, "sample"],
    ];
    marks.forEach(([kind, r, point, label], row) => {
      shape(plane, "circle", { class: kind, r, ...at(point) });
      shape(plane, "circle", { class: kind, r: 5, cx: 255, cy: 14 + 18 * row });
      shape(plane, "text", { x: 266, y: 18 + 18 * row }, label);
    });
  }

  function drag(event) {
    if (!event.buttons) return;
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(plane.getScreenCTM().inverse());
    const inside = (offset) => Math.round(100 * reach * Math.max(-0.95, Math.min(0.95, offset / 200))) / 100;
    setPair("x0", [inside(x - 200), inside(200 - y)]);
  }

  for (const button of form.querySelectorAll("button")) {
    const random = () => data.draws.slice((draws = (draws + 2) % data.draws.length), draws + 2);
    button.addEventListener("click", () => setPair(button.name, button.value ? button.value.split(" ").map(Number) : random()));
  }
  plane.addEventListener("pointerdown", drag);
  plane.addEventListener("pointermove", drag);
  field.beta.value = data.betas.indexOf(data.beta ?? 0.1);
  return draw;
}
