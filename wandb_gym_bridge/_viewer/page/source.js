// Where the page's data come from: the `view` command, or the files that `render` wrote.
// The files in _viewer/ write these types.
"use strict";

const RETRY_MILLISECONDS = 1000;

/**
 * @typedef {object} Catalogue
 * @property {number} version Of `runs`.
 * @property {Run[] | null} runs All that are offered, newest first. Null if they are as they were.
 * @property {string[]} opening The runs to show if the address names none.
 * @property {Job[]} jobs Of the chosen runs.
 * @property {string} advice Why a run has no episodes, or there is none.
 * @property {string[]} skipped
 *
 * @typedef {{id: string, name: string, config: Record<string, string>}} Run
 * @typedef {{run: string, name: string, version: string, script?: string}} Job
 *
 * @typedef {object} StoredLine
 * @property {string} env
 * @property {"train" | "eval"} phase
 * @property {number} length
 * @property {string} ids
 * @property {{name: string, failure: string}[]} endings
 * @property {Record<string, string>} columns As base64.
 * @property {Record<string, string>} metrics As base64.
 *
 * @typedef {object} Opened
 * @property {string} description
 * @property {string} no_picture Why it has none.
 * @property {string[]} cameras
 * @property {Steps | null} steps
 *
 * @typedef {object} Steps
 * @property {number} first_step Each series begins with the step after it.
 * @property {{group: string, name: string, values: string[]}[]} series Text, as JSON has no NaN.
 *
 * @typedef {object} Timing
 * @property {number} fps
 * @property {number} first_step That of the first frame.
 * @property {number[]} [steps] That of each frame. With none, each step has one frame.
 * @property {number} frames
 * @property {string} warning
 *
 * @typedef {Timing & {blob: Blob}} Video
 * @typedef {{step: number, steps_per_second: number, image: string}} Preview
 *
 * @typedef {object} Progress
 * @property {boolean} [has_begun]
 * @property {number} [share]
 * @property {boolean} [is_stalled] No frame has come for a while, at the lowest priority.
 *
 * @typedef {object} VideoRequest
 * @property {string} camera
 * @property {AbortSignal} signal
 * @property {boolean} isHurried At normal priority. This may change while it renders.
 * @property {(progress: Progress) => void} onProgress
 *
 * @typedef {object} Recorded An episode that was rendered into a folder.
 * @property {string} run
 * @property {string} job
 * @property {StoredLine} line
 * @property {string} script
 * @property {boolean} has_video
 *
 * @typedef {object} Exported
 * @property {Run[]} runs
 * @property {Job[]} jobs
 * @property {Record<string, Recorded>} recorded By the episode's key.
 * @property {string[]} playing
 * @property {Record<string, string>} commands By run.
 */

/** Its message gives the cause and the cure. */
class Problem extends Error {
  /**
   * @param {string} message
   * @param {string} [command]
   */
  constructor(message, command = "") {
    super(message);
    this.command = command;
  }
}

/** @param {number} milliseconds */
function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/** @param {string} base64 */
function decoded(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let index = 0; index < letters.length; index++) bytes[index] = letters.charCodeAt(index);
  return bytes;
}

class ServedSource {
  isLive = true;
  /** @type {Record<string, Recorded>} */
  recorded = {};
  /** @type {string[]} */
  playing = [];

  /**
   * @param {number} version
   * @param {string[] | null} runs Null for the opening ones.
   * @returns {Promise<Catalogue>}
   */
  async catalogue(version, runs) {
    const chosen = runs?.map((id) => ["run", id]) ?? [["is_new", "true"]];
    return this.#ask("catalogue", [["version", String(version)], ...chosen]);
  }

  /**
   * @param {Job} job
   * @returns {Promise<StoredLine[]>}
   */
  async lines(job) {
    return this.#ask("lines", { run: job.run, job: job.name });
  }

  /**
   * @param {Episode} episode
   * @returns {Promise<Opened>}
   */
  async opened(episode) {
    return this.#ask("episode", { episode: episode.key });
  }

  /**
   * @param {Episode} episode
   * @param {string} camera
   * @param {number} step
   * @returns {Promise<Preview | null>}
   */
  async preview(episode, camera, step) {
    return this.#ask("preview", { episode: episode.key, camera, step: String(step) });
  }

  /**
   * The server renders for as long as a page keeps asking.
   * @param {Episode} episode
   * @param {VideoRequest} request
   * @returns {Promise<Video>}
   */
  async video(episode, request) {
    for (;;) {
      request.signal.throwIfAborted();
      const query = {
        episode: episode.key,
        camera: request.camera,
        hurry: String(request.isHurried),
      };
      const status = await this.#ask("render", query);
      const answer = status.video ? await this.#get(`videos/${status.video}`) : null;
      if (answer?.isOk) return { ...status.timing, blob: answer.body };
      request.onProgress(status);
      await sleep(100);
    }
  }

  /**
   * @param {string} path
   * @param {Record<string, string> | string[][]} query
   */
  async #ask(path, query) {
    const { isOk, body } = await this.#get(`${path}?${new URLSearchParams(query)}`);
    const text = await body.text();
    if (!isOk) throw new Problem(text);
    const answer = JSON.parse(text);
    if (answer?.problem) throw new Problem(answer.problem);
    return answer;
  }

  /**
   * It tries until a whole answer has come, as a tunnel may drop at any time.
   * @param {string} address
   */
  async #get(address) {
    const notice = byId("connection", HTMLElement);
    for (;;) {
      try {
        const response = await fetch(address);
        const body = await response.blob();
        notice.hidden = true;
        return { isOk: response.ok, body };
      } catch {
        notice.hidden = false;
        await sleep(RETRY_MILLISECONDS);
      }
    }
  }
}

/**
 * The scripts that `render` wrote put their content here, by their names.
 * @type {Map<string, any>}
 */
const scripts = new Map();

const SCRIPTS_FOLDER = document.currentScript?.getAttribute("src")?.replace(/[^/]*$/, "");

class ExportedSource {
  isLive = false;
  #exported;

  /** @param {Exported} exported */
  constructor(exported) {
    this.#exported = exported;
    this.recorded = exported.recorded;
    this.playing = exported.playing;
  }

  /** @returns {Promise<Catalogue>} */
  async catalogue() {
    const { runs, jobs } = this.#exported;
    return { version: 1, runs, opening: runs.map((run) => run.id), jobs, advice: "", skipped: [] };
  }

  /**
   * @param {Job} job
   * @returns {Promise<StoredLine[]>}
   */
  async lines(job) {
    return this.#load(job.script ?? "");
  }

  /**
   * @param {Episode} episode
   * @returns {Promise<Opened>}
   */
  async opened(episode) {
    return (await this.#recording(episode)).opened;
  }

  async preview() {
    return null;
  }

  /**
   * @param {Episode} episode
   * @returns {Promise<Video>}
   */
  async video(episode) {
    const { timing, video, problem } = await this.#recording(episode);
    if (!timing) throw new Problem(problem);
    return { ...timing, blob: new Blob([decoded(video)], { type: "video/mp4" }) };
  }

  /** @param {Episode} episode */
  async #recording({ key, id, run, hasPicture }) {
    if (key in this.recorded) return this.#load(this.recorded[key].script);
    if (!hasPicture)
      throw new Problem("This episode has no picture, and its steps are not in this page.");
    throw new Problem(
      `This episode is not in this page. Whoever has run ${runName(run)} can add it, by running this where the page was made:`,
      `${this.#exported.commands[run]} ${id}`,
    );
  }

  /** @param {string} name */
  async #load(name) {
    const file = `${SCRIPTS_FOLDER}${name}`;
    if (!scripts.has(name)) {
      await new Promise((done) => {
        document.head.append(element("script", { src: file, onload: done, onerror: done }));
      });
    }
    if (!scripts.has(name)) throw new Problem(`${file} is missing. Copy the whole folder.`);
    return scripts.get(name);
  }
}

const exportedText = byId("exported", HTMLScriptElement).text;
const source = exportedText ? new ExportedSource(JSON.parse(exportedText)) : new ServedSource();
