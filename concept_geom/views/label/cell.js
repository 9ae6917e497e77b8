// The page in a notebook's cell. It talks over the kernel's own channel, so the kernel may be anywhere.

const PATIENCE = 15_000; // milliseconds
const SILENT = "The kernel doesn't answer. Wait for any cell that is running, or run this cell again.";

function render({ model, el }) {
  const waiting = new Map();
  const listen = (reply) => waiting.get(reply.id)?.(reply);
  model.on("msg:custom", listen);
  const view = Math.random(); // several views of one widget hear each other's replies
  let sent = 0;

  function call(request) {
    const id = `${view}/${sent++}`;
    return new Promise((resolve, reject) => {
      waiting.set(id, resolve);
      model.send({ ...request, id });
      if (request.do !== "finish") setTimeout(() => reject(new Error(SILENT)), PATIENCE);
    }).finally(() => waiting.delete(id));
  }

  async function picture(row, side) {
    const reply = await call({ do: "picture", row, side });
    if (reply.error) throw new Error(reply.error);
    return reply.address;
  }

  // The shadow keeps the notebook's styles and ours apart, and the attribute keeps JupyterLab's keys out.
  const frame = add(el, "div", { className: "concept-geom-labeler" });
  frame.dataset.lmSuppressShortcuts = true;
  const shadow = frame.attachShadow({ mode: "open" });
  add(shadow, "style", { textContent: model.get("styles") });
  const labeler = new Labeler(shadow, { call, picture });
  labeler.root.classList.add("in-cell");
  // A notebook takes the focus for its cell whenever the mouse goes down in something that it can't see into.
  for (const kind of ["mousedown", "dblclick"]) frame.addEventListener(kind, (event) => event.stopPropagation());
  return () => {
    labeler.close();
    model.off("msg:custom", listen);
  };
}

export default { render };
