// What the live parts share.

function start(name, explore) {
  for (const form of document.querySelectorAll(`[data-explorer="${name}"]`)) {
    const draw = explore(form, JSON.parse(form.querySelector("script").textContent));
    form.addEventListener("input", draw);
    form.addEventListener("submit", (event) => event.preventDefault());
    draw();
  }
}

function shape(parent, tag, attributes, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  place(element, attributes).textContent = text;
  return parent.appendChild(element);
}

function place(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function readable(value, digits = 4) {
  if (!Number.isFinite(value)) return "∞";
  const rounded = Number(value.toPrecision(digits));
  return rounded && Math.abs(rounded) < 1e-4 ? rounded.toExponential() : String(rounded);
}

function snrAt(levels, index) {
  return (levels.signal[index] / levels.noise[index]) ** 2;
}

// Round numbers from low to high, about five of them.
function ticks(low, high) {
  const power = 10 ** Math.floor(Math.log10((high - low) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (factor * power) <= 7);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}
