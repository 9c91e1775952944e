// Conveniences only. Every page works without them.

for (const button of document.querySelectorAll("[data-print]")) {
  button.hidden = false;
  button.addEventListener("click", () => print());
}

for (const menu of document.querySelectorAll(".menu")) {
  addEventListener("click", (event) => (menu.open &&= menu.contains(event.target)));
  addEventListener("keydown", (event) => (menu.open &&= event.key !== "Escape"));
}

for (const zone of document.querySelectorAll(".drop")) {
  const input = zone.querySelector("input");
  const most = Number(input.dataset.mostBytes);
  // A server that refuses a body before it has arrived shows in a browser as a broken connection.
  const checkSize = () =>
    input.setCustomValidity(
      input.files[0]?.size > most ? `The file is over the limit of ${most.toLocaleString("en")} bytes.` : "",
    );
  input.addEventListener("change", checkSize);
  zone.addEventListener("dragover", (event) => {
    event.preventDefault();
    zone.classList.add("over");
  });
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", (event) => {
    event.preventDefault();
    zone.classList.remove("over");
    const [file] = event.dataTransfer.files;
    if (!file) return;
    const chosen = new DataTransfer();
    chosen.items.add(file);
    input.files = chosen.files;
    checkSize();
  });
}
