// One episode in the player: its video, or why there is none.
"use strict";

class Panel {
  letter = "";
  colour = "";
  /** @type {Opened | null} */
  opened = null;
  /** @type {Video | null} */
  video = null;
  isLoading = true;

  /** @type {string | null} */
  #camera = null;
  #loading = new AbortController();
  #frame = 0;
  /** The cursor's. */
  #step = 0;
  /** @type {number[]} */
  #frameSteps = [];
  #onChange;
  /** @type {Previews | null} */
  #previews = null;
  #picture = element("video", { muted: true, playsInline: true, preload: "auto", hidden: true });
  /** What is seen, as after two quick seeks Chromium may leave a video's older frame on screen. */
  #canvas = element("canvas", { hidden: true });
  #notice = element("div", { className: "notice", role: "status" });
  #held = element("span", { className: "held" });
  #description = element("p", { className: "description" });
  #where = element("p", { className: "faint" });
  #warning = element("p", { className: "warning" });
  #title = element("h3");
  #saveVideo = element("button", { onclick: () => this.#saveTheVideo() }, "Video");
  #saveFrame = element("button", { onclick: () => this.#saveTheFrame() }, "Frame");
  #saveSteps = element("button", { onclick: () => this.#saveTheSteps() }, "Steps");

  /**
   * @param {Episode} episode
   * @param {() => void} onChange Called when its steps or its first frame have come, or will not.
   */
  constructor(episode, onChange) {
    this.episode = episode;
    this.#onChange = onChange;
    const onclick = () => unchoose(episode.key);
    const close = element("button", { className: "close", ariaLabel: "Close", onclick }, "✕");
    this.#description.textContent = episode.description;
    const savers = [this.#saveVideo, this.#saveFrame, this.#saveSteps];
    this.element = element(
      "figure",
      { className: episode.failure ? "panel failure" : "panel" },
      element("div", { className: "heading" }, this.#title, close),
      element(
        "div",
        { className: "screen" },
        this.#picture,
        this.#canvas,
        this.#notice,
        this.#held,
      ),
      element(
        "figcaption",
        {},
        this.#where,
        this.#description,
        this.#warning,
        element("p", { className: "savers faint" }, "Save", ...savers),
      ),
    );
  }

  get steps() {
    return this.opened?.steps ?? null;
  }

  /** Whether it has a frame to show, or all that it will ever have. */
  get isReady() {
    return !this.isLoading || this.#hasPreview;
  }

  get #hasPreview() {
    return !this.video && (this.#previews?.step ?? null) !== null;
  }

  /** The steps that it has a frame or numbers for. */
  get span() {
    const ends = [];
    if (this.video) ends.push(...this.#frameSteps.slice(0, 1), ...this.#frameSteps.slice(-1));
    if (this.steps) {
      const { first_step: first, series } = this.steps;
      ends.push(first, first + series[0].values.length);
    }
    return extent(ends);
  }

  /** In real time. Undefined while it has no frame. */
  get stepsPerSecond() {
    if (!this.video) return this.#previews?.stepsPerSecond;
    const { least, most } = extent(this.#frameSteps);
    const stride = Math.round((most - least) / (this.video.frames - 1)) || 1;
    return this.video.fps * stride;
  }

  /**
   * @param {string} letter
   * @param {string} colour
   * @param {Episode} first The episode of the first panel.
   */
  label(letter, colour, first) {
    this.letter = letter;
    this.colour = colour;
    const { run, env, phase, step, stepLabel } = this.episode;
    const name = shortName(runName(run));
    this.#title.replaceChildren(swatch(colour, letter), name);
    this.#title.title = runName(run);
    const words = [env, ...(phase === "eval" ? [PHASES.eval] : []), stepLabel];
    const later = step - first.step;
    if (run !== first.run && later) {
      words.push(`${counted(Math.abs(later), "step")} ${later > 0 ? "after" : "before"} A`);
    }
    this.#where.textContent = words.join(", ");
  }

  /**
   * @param {string} camera
   * @returns {Promise<void>}
   */
  async load(camera) {
    const wanted = this.opened?.cameras.includes(camera) ? camera : "";
    if (wanted === this.#camera) return;
    this.#camera = wanted;
    this.close();
    this.#loading = new AbortController();
    const { signal } = this.#loading;
    this.isLoading = true;
    this.#show([element("p", {}, "Loading")]);
    try {
      const opened = (this.opened ??= await source.opened(this.episode));
      signal.throwIfAborted();
      this.#description.textContent = this.#description.title = opened.description;
      if (!wanted && opened.cameras.includes(camera)) return this.load(camera);
      this.#onChange();
      if (!this.episode.hasPicture) {
        throw new Problem(`This episode has no picture. ${opened.no_picture}`);
      }
      this.#beginPreviews(wanted, signal);
      await this.#loadVideo(wanted, signal);
      await this.seek(this.#step); // or its first frame would show under another step
      signal.throwIfAborted();
      this.#endPreviews();
      this.#show([]);
    } catch (error) {
      if (signal.aborted) return;
      if (!(error instanceof Problem)) throw error;
      this.#endPreviews();
      const command = error.command ? commandToCopy(error.command) : [];
      this.#show([element("p", { className: "problem" }, error.message), ...command]);
    }
    this.isLoading = false;
    this.#onChange();
  }

  /**
   * Resolves once the frame of that step is on screen. Outside its frames, it holds the nearest.
   * @param {number} step
   */
  async seek(step) {
    const { video } = this;
    this.#step = step;
    if (!video) {
      await this.#previews?.seek(step);
      return this.#sayPreviewsStep();
    }
    this.#held.textContent = "";
    if (this.#picture.error) return;
    const later = this.#frameSteps.findIndex((each) => each > step);
    const frame = later < 0 ? video.frames - 1 : Math.max(0, later - 1);
    const shown = this.#frameSteps[frame];
    const which = later < 0 ? "Last frame" : "Latest frame";
    if (shown < step) this.#held.textContent = `${which}: step ${grouped(shown)}`;
    if (shown > step) this.#held.textContent = `First frame: step ${grouped(shown)}`;
    if (frame === this.#frame) return;
    this.#frame = frame;
    // The middle of a frame's time is safe from rounding.
    this.#picture.currentTime = (frame + 0.5) / video.fps;
    await this.#next("seeked");
    this.#paint();
  }

  close() {
    this.#loading.abort();
    this.#endPreviews();
    this.video = null;
    URL.revokeObjectURL(this.#picture.src);
    this.#picture.removeAttribute("src");
    this.#picture.load(); // which frees its decoder
  }

  /**
   * @param {string} camera
   * @param {AbortSignal} signal
   */
  #beginPreviews(camera, signal) {
    const draw = (/** @type {number} */ step) => source.preview(this.episode, camera, step);
    const previews = new Previews(draw, signal, (isFirst) => {
      if (this.#previews !== previews || this.video) return;
      this.#sayPreviewsStep();
      previews.image.hidden = false;
      if (isFirst) this.#onChange();
    });
    this.#previews = previews;
    this.#picture.before(previews.image);
    previews.seek(this.#step);
  }

  #endPreviews() {
    this.#previews?.image.remove();
    this.#previews = null;
    if (!this.video) this.#held.textContent = "";
  }

  #sayPreviewsStep() {
    const shown = this.#previews?.step ?? this.#step;
    if (this.video) return;
    this.#held.textContent = shown === this.#step ? "" : `Frame of step ${grouped(shown)}`;
  }

  /**
   * @param {string} camera
   * @param {AbortSignal} signal
   */
  async #loadVideo(camera, signal) {
    const video = await source.video(this.episode, this.#request(camera, signal));
    signal.throwIfAborted();
    this.#picture.src = URL.createObjectURL(video.blob);
    this.#frame = -1;
    await this.#next("loadeddata");
    signal.throwIfAborted();
    if (this.#picture.error) {
      throw new Problem("This browser cannot play H.264. Install its codecs, or use another.");
    }
    this.#frameSteps = video.steps?.length
      ? video.steps
      : Array.from({ length: video.frames }, (_, frame) => video.first_step + frame);
    Object.assign(this.#canvas, {
      width: this.#picture.videoWidth,
      height: this.#picture.videoHeight,
    });
    this.#paintEachFrame(signal);
    this.video = video;
  }

  #paint() {
    this.#canvas.getContext("2d")?.drawImage(this.#picture, 0, 0);
  }

  /**
   * A frame may be ready only after its seek has ended.
   * @param {AbortSignal} signal
   */
  #paintEachFrame(signal) {
    this.#picture.requestVideoFrameCallback?.(() => {
      if (signal.aborted) return;
      this.#paint();
      this.#paintEachFrame(signal);
    });
  }

  /**
   * @param {string} camera
   * @param {AbortSignal} signal
   */
  #request(camera, signal) {
    const text = element("p");
    const bar = element("progress", { ariaLabel: "Rendering" });
    const hurry = element("button", {}, "Render at normal priority");
    /** @type {VideoRequest} */
    const request = {
      camera,
      signal,
      isHurried: false,
      onProgress: (progress) => {
        if (signal.aborted) return;
        this.#notice.classList.toggle("stalled", Boolean(progress.is_stalled));
        if (!text.isConnected) this.#show([text, bar, hurry]);
        const words = progressText(progress);
        if (words !== text.textContent) text.textContent = words;
        if (progress.share) bar.value = progress.share;
        hurry.hidden = !progress.is_stalled;
      },
    };
    hurry.onclick = () => (request.isHurried = true);
    return request;
  }

  /**
   * Waits for that event of the video's, or until it cannot come.
   * @param {"seeked" | "loadeddata"} name
   */
  async #next(name) {
    const over = new AbortController();
    await new Promise((resolve) => {
      this.#picture.addEventListener(name, resolve, { signal: over.signal });
      this.#picture.addEventListener("error", resolve, { signal: over.signal });
      this.#loading.signal.addEventListener("abort", resolve, { signal: over.signal });
    });
    over.abort();
  }

  /** @param {Node[]} notice What stands in the video's place. */
  #show(notice) {
    this.#notice.replaceChildren(...notice);
    this.#notice.hidden = Boolean(this.video);
    this.#picture.hidden = this.#canvas.hidden = !this.video;
    this.#warning.textContent = this.video?.warning ?? "";
    this.#saveVideo.disabled = !this.video;
    this.#saveFrame.disabled = !this.video;
    this.#saveSteps.disabled = !this.steps;
  }

  get #fileName() {
    const { run, env, step, id } = this.episode;
    // Its end tells the episode, so a long name of the run or the env is what gets cut.
    const names = [runName(run), env, this.#camera ?? ""].map((name) => name.slice(-35));
    return [...names.filter(Boolean), "step", Math.round(step), id.slice(-8)].join("_");
  }

  #saveTheVideo() {
    if (this.video) save(this.video.blob, this.#fileName, "mp4");
  }

  #saveTheFrame() {
    if (!this.video) return;
    const step = this.#frameSteps[this.#frame];
    save(this.#canvas.toDataURL(), `${this.#fileName}_frame_${step}`, "png");
  }

  #saveTheSteps() {
    if (!this.steps) return;
    const { first_step: first, series } = this.steps;
    const headings = series.map(({ group, name }) =>
      group === "reward" ? name : `${group}/${name}`,
    );
    const rows = series[0].values.map((_, row) => [
      first + row + 1,
      ...series.map(({ values }) => stepNumber(values[row])),
    ]);
    saveCsv([["step", ...headings], ...rows], `${this.#fileName}_steps`);
  }
}

/** @param {string} command */
function commandToCopy(command) {
  const code = element("code", {}, command);
  const onclick = () => {
    getSelection()?.selectAllChildren(code); // for a browser that lets no page on disk copy
    navigator.clipboard?.writeText(command).catch(() => {});
  };
  return [code, element("button", { onclick }, "Copy")];
}

/** @param {Progress} progress */
function progressText(progress) {
  if (progress.is_stalled) return "Waiting for a free core, so as not to slow a training";
  return progress.has_begun ? "Rendering" : "Waiting to be rendered";
}

/** @param {string} text As Python writes a number. */
function stepNumber(text) {
  return Number(text.replace("inf", "Infinity"));
}
