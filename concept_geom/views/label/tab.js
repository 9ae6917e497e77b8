// The page in a tab of its own, talking to the server that it came from.

const STOPPED = "The command has stopped, or can't be reached. Run it again, and open the link that it prints.";

async function fetched(address, options) {
  const response = await fetch(address, options).catch(() => Promise.reject(new Error(STOPPED)));
  if (!response.ok) throw new Error(response.status === 403 ? STOPPED : await response.text());
  return response;
}

function asAddress(blob) {
  return new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result);
    reader.readAsDataURL(blob);
  });
}

const labeler = new Labeler(document.body, {
  async call(request) {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(request) };
    return (await fetched("call", options)).json();
  },
  picture: async (row, side) => asAddress(await (await fetched(`image/${row}/${side}`)).blob()),
});
labeler.root.focus();
addEventListener("beforeunload", (event) => labeler.unsaved && event.preventDefault());
