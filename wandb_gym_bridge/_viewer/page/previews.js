// Single frames that the server draws on demand, which a panel shows until its video has come.
"use strict";

/** After which the cursor goes on, and the panel says which step it still shows. */
const PREVIEW_WAIT_MILLISECONDS = 250;

class Previews {
  image = element("img", { alt: "", hidden: true });
  /** That the image shows. Null until the first has come. @type {number | null} */
  step = null;
  /** @type {number | undefined} */
  stepsPerSecond;

  #wanted = 0;
  /** @type {number | null} */
  #asked = null;
  /** @type {Promise<void> | null} */
  #drawing = null;
  #draw;
  #signal;
  #onFrame;

  /**
   * @param {(step: number) => Promise<Preview | null>} draw
   * @param {AbortSignal} signal
   * @param {(isFirst: boolean) => void} onFrame
   */
  constructor(draw, signal, onFrame) {
    this.#draw = draw;
    this.#signal = signal;
    this.#onFrame = onFrame;
  }

  /**
   * That step is drawn next.
   * @param {number} step
   */
  async seek(step) {
    this.#wanted = step;
    this.#drawing ??= this.#catchUp().finally(() => (this.#drawing = null));
    if (this.step !== null) await Promise.race([this.#drawing, sleep(PREVIEW_WAIT_MILLISECONDS)]);
  }

  async #catchUp() {
    while (this.#asked !== this.#wanted && !this.#signal.aborted) {
      this.#asked = this.#wanted;
      // Whatever keeps it from being drawn, its video gives the cause.
      const preview = await this.#draw(this.#asked).catch(() => null);
      if (!preview || this.#signal.aborted) return;
      const isFirst = this.step === null;
      const address = `data:image/jpeg;base64,${preview.image}`;
      await element("img", { src: address }).decode(); // so that it appears with its label
      this.image.src = address;
      this.step = preview.step;
      this.stepsPerSecond = preview.steps_per_second;
      this.#onFrame(isFirst);
    }
  }
}
