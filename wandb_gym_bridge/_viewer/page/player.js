// Plays up to four episodes on one cursor. It plays by seeking, so that the frames and the numbers
// on screen are always those of one step, at any speed.
"use strict";

const FPS_WITHOUT_VIDEO = 30;

class Player {
  /** @type {Panel[]} */
  panels = [];

  #element = byId("player", HTMLElement);
  #slider = byId("slider", HTMLInputElement);
  #speed = byId("speed", HTMLSelectElement);
  #camera = byId("camera", HTMLSelectElement);
  #plots = new StepPlots((step) => this.hold(step));
  /** The step, with a fraction while it plays. */
  #position = 0;
  #isStale = false;
  #isRunning = false;

  constructor() {
    byId("play", HTMLElement).onclick = () => this.#toggle();
    byId("back", HTMLElement).onclick = () => this.hold(this.#step - 1);
    byId("forward", HTMLElement).onclick = () => this.hold(this.#step + 1);
    byId("same-step", HTMLElement).onclick = () => this.#chooseSameStep();
    this.#slider.oninput = () => this.hold(this.#slider.valueAsNumber);
    this.#camera.onchange = () => change({ camera: this.#camera.value, page: state.page });
    document.addEventListener("keydown", (event) => this.#onKey(event));
  }

  draw() {
    const before = this.panels;
    // A panel keeps its episode, even once the run has merged that away.
    this.panels = state.chosen.flatMap((key) => {
      const kept = before.find((panel) => panel.episode.key === key);
      if (kept) return [kept];
      const episode = findEpisode(key);
      return episode ? [new Panel(episode, () => this.#onLoaded())] : [];
    });
    if (this.panels.length < state.chosen.length) {
      remember({ chosen: this.panels.map((panel) => panel.episode.key) });
      byId("player-hint", HTMLElement).textContent =
        "The episode in the address is no longer kept. Click the curve to play another.";
    }
    this.#label();
    this.#drawChoices();
    for (const panel of this.panels) panel.load(state.camera);
    const isSame =
      before.length === this.panels.length && before.every((each, n) => each === this.panels[n]);
    if (isSame) return;
    for (const panel of before) {
      if (!this.panels.includes(panel)) panel.close();
    }
    const holder = byId("panels", HTMLElement);
    holder.replaceChildren(...this.panels.map((panel) => panel.element));
    holder.dataset.count = String(this.panels.length);
    this.#drawSteps();
  }

  /** Plays from the start, once a panel has a frame. */
  restart() {
    this.#position = 0;
    this.#element.scrollTo(0, 0);
    this.panels[0]?.element.scrollIntoView({ block: "nearest" });
    this.update();
  }

  /** @param {number} step */
  hold(step) {
    remember({ cursor: this.#clamped(step) });
    this.update();
  }

  /** Brings the screen up to the cursor, and keeps it there while it plays. */
  async update() {
    this.#isStale = true;
    if (this.#isRunning) return;
    this.#isRunning = true;
    while (this.#isStale || this.#isMoving) {
      this.#isStale = false;
      const began = performance.now();
      const wasMoving = this.#isMoving;
      await this.#showStep();
      await new Promise(requestAnimationFrame);
      if (wasMoving && this.#isMoving && !this.#isStale) this.#advance(performance.now() - began);
    }
    this.#isRunning = false;
  }

  get #span() {
    const ends = this.panels.flatMap(({ span }) => [span.least, span.most]);
    return extent(ends);
  }

  get #hasSteps() {
    return this.#span.least <= this.#span.most;
  }

  get #step() {
    return this.#clamped(state.cursor ?? this.#position);
  }

  get #isMoving() {
    return state.cursor === null && this.#hasSteps && this.panels.some((each) => each.isReady);
  }

  /** @param {number} step */
  #clamped(step) {
    const { least, most } = this.#span;
    return this.#hasSteps ? Math.max(least, Math.min(Math.floor(step), most)) : 0;
  }

  /** @param {number} milliseconds */
  #advance(milliseconds) {
    const rate =
      this.panels.map((panel) => panel.stepsPerSecond).find(Boolean) ?? FPS_WITHOUT_VIDEO;
    const seconds = Math.min(milliseconds / 1000, 0.25); // a hidden tab has stood still
    const { least, most } = this.#span;
    this.#position = Math.max(least, this.#position) + seconds * rate * Number(this.#speed.value);
    // The ending is what people came to see. A panel that is loading may have more steps.
    const isKnown = this.panels.every((panel) => panel.opened || !panel.isLoading);
    if (this.#position >= most && isKnown) this.hold(most);
  }

  async #showStep() {
    const step = this.#step;
    byId("play", HTMLElement).textContent = state.cursor === null ? "Pause" : "Play";
    this.#slider.value = String(step);
    await Promise.all(this.panels.map((panel) => panel.seek(step)));
    this.#plots.show(step);
    const text = this.#hasSteps ? `Step ${grouped(step)} of ${grouped(this.#span.most)}` : "";
    byId("cursor", HTMLElement).textContent = text;
  }

  #onLoaded() {
    this.#drawChoices();
    this.#drawSteps();
  }

  #drawSteps() {
    const span = this.#span;
    byId("transport", HTMLElement).hidden = !this.#hasSteps;
    this.#slider.min = String(span.least);
    this.#slider.max = String(span.most);
    this.#plots.draw(this.panels, span);
    this.update();
  }

  /** Each panel has its run's colour, unless an earlier one has that. */
  #label() {
    /** @type {string[]} */
    const taken = [];
    const spare = [...PALETTE].reverse();
    this.panels.forEach((panel, index) => {
      const liked = [runColour(panel.episode.run), ...PALETTE.slice(state.runs.length), ...spare];
      taken.push(liked.filter((colour) => !taken.includes(colour))[0]);
      panel.label(LETTERS[index], taken[index], this.panels[0].episode);
    });
  }

  #drawChoices() {
    const cameras = [...new Set(this.panels.flatMap((panel) => panel.opened?.cameras ?? []))];
    setOptions(
      this.#camera,
      cameras,
      cameras.includes(state.camera) ? state.camera : "",
      "Default",
    );
    byId("camera-label", HTMLElement).hidden = !source.isLive || !cameras.length;
    const first = this.panels[0]?.episode;
    byId("same-step", HTMLElement).hidden = !shownLines().some(
      (line) =>
        first && line.run !== first.run && line.env === first.env && line.phase === first.phase,
    );
    byId("player-hint", HTMLElement).hidden = this.panels.length > 0;
  }

  /** In each other run, the episode nearest in step to the first panel's. */
  #sameStep() {
    const first = this.panels[0]?.episode;
    if (!first) return [];
    const others = shownRuns().filter((run) => run.id !== first.run);
    return others.flatMap((run) => {
      const alike = linesOf(run.id).filter(
        (each) => each.env === first.env && each.phase === first.phase,
      );
      const away = (/** @type {Line} */ line, /** @type {number} */ row) =>
        Math.abs(line.step[row] - first.step);
      return bestEpisode(alike, WORTH_PLAYING, away) ?? [];
    });
  }

  #chooseSameStep() {
    const keys = [this.panels[0].episode, ...this.#sameStep()].map((each) => each.key);
    change({ chosen: keys.slice(0, MAX_CHOSEN), cursor: null, page: state.page });
    this.restart();
  }

  #toggle() {
    if (state.cursor === null) return this.hold(this.#step);
    this.#position = this.#step < this.#span.most ? this.#step : 0;
    remember({ cursor: null });
    this.update();
  }

  /** @param {KeyboardEvent} event */
  #onKey(event) {
    const { target, key } = event;
    const hasModifier = event.altKey || event.ctrlKey || event.metaKey;
    if (!this.#hasSteps || hasModifier || !(target instanceof Element)) return;
    if (target.matches("select, input[type=text], input[type=search]")) return;
    const stride = event.shiftKey ? 10 : 1;
    if (key === "ArrowLeft") this.hold(this.#step - stride);
    else if (key === "ArrowRight") this.hold(this.#step + stride);
    else if (key === " " && !target.matches("button, summary, [type=checkbox]")) this.#toggle();
    else return;
    event.preventDefault();
  }
}
