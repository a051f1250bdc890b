"use strict";
// Names come from the user's files, so they are only ever given to `textContent` and `title`.
(async () => {
  const [FILE, OBJECT, ARCH, TEMPLATE, KERNEL] = [0, 1, 2, 3, 4];
  const ORDERS = {
    template: [FILE, TEMPLATE, KERNEL, ARCH],
    arch: [FILE, ARCH, TEMPLATE, KERNEL],
    object: [FILE, OBJECT, TEMPLATE, KERNEL, ARCH],
  };
  const HINT = "Areas are stored bytes. Click to zoom in, and press Escape to zoom out.";
  const [search, order, trail, map, detail] =
    ["search", "order", "trail", "map", "detail"].map((id) => document.getElementById(id));

  const packed = Uint8Array.from(atob(document.getElementById("data").textContent), (c) => c.charCodeAt(0));
  const unpacked = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  const { cells, names } = await new Response(unpacked).json();
  const lowerCase = names.map((name) => name.toLowerCase());
  const total = cells.reduce((sum, [, bytes]) => sum + bytes, 0);

  let root;
  // The keys of the nodes from the root down to the one that fills the map.
  let path = [];

  function format(bytes) {
    const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
    return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB"][power]}`;
  }

  // A cell has little room, so its label goes without folders and namespaces.
  function brief(name) {
    return name.slice(0, 600).replace(/^void |^[^<(]*\/|(\b\w+|\(anonymous namespace\))::/g, "");
  }

  function element(tag, text, parent) {
    const made = document.createElement(tag);
    made.textContent = text;
    parent.append(made);
    return made;
  }

  function build() {
    const wanted = search.value.trim().toLowerCase();
    const matches = lowerCase.map((name) => name.includes(wanted));
    root = { name: "everything", bytes: 0, parts: new Map() };
    for (const [keys, bytes] of cells) {
      if (!keys.some((key) => matches[key])) continue;
      let node = root;
      node.bytes += bytes;
      for (const level of ORDERS[order.value]) {
        const key = keys[level];
        if (key === null || key === node.key) continue;
        if (!node.parts.has(key)) node.parts.set(key, { key, name: names[key], bytes: 0, parts: new Map() });
        node = node.parts.get(key);
        node.bytes += bytes;
      }
    }
    // With one file there is nothing to choose at the top.
    zoom(root.parts.size === 1 ? [...root.parts.keys()] : []);
  }

  function zoom(keys) {
    path = keys;
    const nodes = [root];
    for (const key of path) nodes.push(nodes.at(-1).parts.get(key));
    trail.replaceChildren();
    nodes.forEach((node, depth) => {
      if (depth > 0) element("span", "›", trail);
      const button = element("button", node.name, trail);
      button.title = node.name;
      button.onclick = () => zoom(path.slice(0, depth));
    });
    const shown = nodes.at(-1);
    element("span", `${format(shown.bytes)} of ${format(total)}`, trail).id = "total";
    detail.textContent = shown.bytes > 0 ? HINT : "Nothing matches.";
    draw(shown);
  }

  // Draws the parts of a node, and the parts of those.
  function draw(shown) {
    const outer = new Set(shown.parts.values());
    const children = (node) => (node === shown || outer.has(node) ? node.parts.values() : null);
    const tree = d3.hierarchy(shown, children);
    tree.each((node) => (node.value = node.data.bytes)).sort((one, other) => other.value - one.value);
    const heading = (node) => (node.depth === 1 && node.y1 - node.y0 > 20 ? 20 : 1);
    d3.treemap().size([map.clientWidth, map.clientHeight]).padding(1).paddingTop(heading).round(true)(tree);
    map.replaceChildren();
    const tops = tree.children ?? (shown.bytes > 0 ? [tree] : []);
    tops.forEach((top, index) => {
      const hue = (210 + index * 137.5) % 360;
      const isCode = !top.data.name.startsWith("(") || top.data.name.startsWith("(anonymous");
      const keys = top === tree ? path : [...path, top.data.key];
      box(top, "button", `hsl(${hue} ${isCode ? 55 : 0}% 72%)`, keys)?.classList.add("outer");
      for (const inner of top.children ?? []) box(inner, "div", `hsl(${hue} ${isCode ? 60 : 0}% 86%)`, keys);
    });
  }

  function box(node, tag, colour, keys) {
    const [width, height] = [node.x1 - node.x0, node.y1 - node.y0];
    if (width < 2 || height < 2) return null;
    const made = element(tag, "", map);
    made.className = "cell";
    Object.assign(made.style, {
      left: `${node.x0}px`, top: `${node.y0}px`, width: `${width}px`, height: `${height}px`, background: colour,
    });
    const { name, bytes } = node.data;
    if (width > 40 && height > 16) element("span", brief(name), made);
    if (width > (tag === "div" ? 70 : 140) && height > 16) element("small", format(bytes), made);
    if (width < 9) made.style.padding = "0";
    made.title = name.slice(0, 300);
    const share = ((100 * bytes) / total).toFixed(2);
    made.onpointerenter = made.onfocus = () => (detail.textContent = `${format(bytes)}, ${share}%: ${name}`);
    made.onclick = () => zoom(keys);
    return made;
  }

  let pending;
  search.oninput = () => {
    clearTimeout(pending);
    pending = setTimeout(build, 120);
  };
  order.onchange = build;
  window.onresize = () => zoom(path);
  window.onkeydown = (event) => {
    if (event.key === "Escape" && event.target !== search) zoom(path.slice(0, -1));
  };
  build();
})();
