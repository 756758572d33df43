// The inputs hold all state, since a browser restores them on Back.
for (const section of document.querySelectorAll("section")) {
  const [cut, zoom, frame, stack] = [".cut", ".zoom", ".window", ".stack"].map((name) => section.querySelector(name));
  const { width, height } = section.dataset;
  const full = () => Math.max(1, width / frame.offsetWidth);
  const most = () => 4 * full();

  function show() {
    stack.style.setProperty("--zoom", most() ** zoom.value);
    section.classList.toggle("zoomed", zoom.value > 0);
    stack.style.setProperty("--cut", `${frame.scrollLeft + (frame.clientWidth * cut.value) / 100}px`);
  }

  // To a factor, about a point given in shares of the picture.
  function zoomTo(factor, x, y) {
    x ??= (frame.scrollLeft + frame.clientWidth / 2) / stack.offsetWidth;
    y ??= (frame.scrollTop + frame.clientHeight / 2) / stack.offsetHeight;
    zoom.value = Math.log(factor) / Math.log(most());
    show();
    frame.scrollTo(x * stack.offsetWidth - frame.clientWidth / 2, y * stack.offsetHeight - frame.clientHeight / 2);
    show();
  }

  let hasDragged = false;
  frame.onpointerdown = () => (hasDragged = false);
  frame.onpointermove = (event) => {
    if (!event.buttons || event.pointerType !== "mouse" || !(event.movementX || event.movementY)) return;
    hasDragged = true;
    frame.scrollBy(-event.movementX, -event.movementY);
  };
  stack.onclick = (event) => {
    if (hasDragged) return;
    zoomTo(zoom.value > 0 ? 1 : Math.max(2, full()), event.offsetX / stack.offsetWidth, event.offsetY / stack.offsetHeight);
  };
  for (const closeUp of section.querySelectorAll(".close-up")) {
    closeUp.onclick = () => {
      zoomTo(Math.max(2, full()), closeUp.dataset.x / width, closeUp.dataset.y / height);
      section.querySelector(".viewer").scrollIntoView({ block: "nearest" });
    };
  }
  section.querySelector(".full").onclick = () => zoomTo(full());
  section.querySelector(".fit").onclick = () => zoomTo(1);
  zoom.oninput = () => zoomTo(most() ** zoom.value);
  cut.oninput = frame.onscroll = show;
  addEventListener("resize", show);
  addEventListener("pageshow", () => setTimeout(show));
}
