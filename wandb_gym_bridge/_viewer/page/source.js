// Where the page's data come from: the `view` command, or the files that `render` wrote.
// _viewer/data.py writes these types.
"use strict";

/**
 * @typedef {object} Catalogue
 * @property {string} version
 * @property {Run[]} runs
 * @property {string[]} opening The episodes to play if the address names none.
 * @property {string} advice Why there are no runs.
 * @property {string[]} skipped
 *
 * @typedef {object} Run
 * @property {string} id
 * @property {string} name
 * @property {Record<string, string>} config The values in which the runs differ.
 * @property {Line[]} lines
 * @property {Episode[]} episodes
 *
 * @typedef {object} Line One job's episodes of one env and phase.
 * @property {string} job
 * @property {string} env
 * @property {"train" | "eval"} phase
 * @property {Point[]} points
 *
 * @typedef {object} Point All the episodes at a step, or in a bin of steps.
 * @property {number} step
 * @property {number} count Of the episodes behind its means.
 * @property {number} ended Of those behind its shares of endings, where failures count too.
 * @property {number | null} least
 * @property {number | null} most
 * @property {Record<string, number | null>} means By metric.
 *
 * @typedef {object} Episode
 * @property {string} key Unique among all runs.
 * @property {string} id
 * @property {string} run The run's id.
 * @property {string} job
 * @property {string} env
 * @property {"train" | "eval"} phase
 * @property {number} step
 * @property {string} step_label
 * @property {number | null} return
 * @property {string} return_label
 * @property {number} steps
 * @property {number | null} agent_return
 * @property {boolean | null} success
 * @property {string} ending
 * @property {Record<string, number | null>} terms
 * @property {string} description
 * @property {boolean} is_counted
 * @property {string} failure Its cause, if it ended in one.
 * @property {boolean} has_picture
 * @property {string} no_picture Why it has none.
 * @property {string[]} cameras
 * @property {string} command In an exported folder: what renders it.
 * @property {boolean} is_recorded In an exported folder: a script there holds its `Recording`.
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
 *
 * @typedef {object} Recording
 * @property {Steps | null} steps
 * @property {Timing | null} timing
 * @property {string} video As base64.
 * @property {string} problem Why there is no video.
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

class ServedSource {
  isLive = true;

  /**
   * @param {string} version
   * @returns {Promise<Catalogue | null>} Null if that version is still the newest.
   */
  async catalogue(version) {
    return this.#ask("catalogue", { version });
  }

  /**
   * @param {Episode} episode
   * @returns {Promise<Steps | null>}
   */
  async steps(episode) {
    return this.#ask("steps", { episode: episode.key });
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
      const hurry = String(request.isHurried);
      const status = await this.#ask("render", {
        episode: episode.key,
        camera: request.camera,
        hurry,
      });
      if (status.video) {
        const response = await this.#get(`videos/${status.video}`);
        return { ...status.timing, blob: await response.blob() };
      }
      request.onProgress(status);
      await sleep(100);
    }
  }

  /**
   * @param {string} path
   * @param {Record<string, string>} query
   */
  async #ask(path, query) {
    const response = await this.#get(`${path}?${new URLSearchParams(query)}`);
    const answer = await response.json();
    if (answer?.problem) throw new Problem(answer.problem);
    return answer;
  }

  /** @param {string} address */
  async #get(address) {
    const response = await fetch(address).catch(() => {
      throw new Problem("The view command has ended. Run it again, and open its new address.");
    });
    if (!response.ok) throw new Problem(await response.text());
    return response;
  }
}

/**
 * The scripts that `render` wrote put their episode here, by its key. A page on disk may load a
 * script, but may not fetch a file, nor read the pixels of a video file.
 * @type {Map<string, Recording>}
 */
const recordings = new Map();

const SCRIPTS_FOLDER = document.currentScript?.getAttribute("src")?.replace(/[^/]*$/, "");

class ExportedSource {
  isLive = false;

  /** @param {Catalogue} exported */
  constructor(exported) {
    this.exported = exported;
  }

  async catalogue() {
    return this.exported;
  }

  /** @param {Episode} episode */
  async steps(episode) {
    return (await this.#recording(episode)).steps;
  }

  /**
   * @param {Episode} episode
   * @returns {Promise<Video>}
   */
  async video(episode) {
    const { timing, video, problem } = await this.#recording(episode);
    if (!timing) throw new Problem(problem);
    const bytes = Uint8Array.from(atob(video), (letter) => letter.charCodeAt(0));
    return { ...timing, blob: new Blob([bytes], { type: "video/mp4" }) };
  }

  /** @param {Episode} episode */
  async #recording({ key, is_recorded: isRecorded, command }) {
    const file = `${SCRIPTS_FOLDER}${key}.js`;
    if (!isRecorded)
      throw new Problem("This episode is not in the folder yet. To add it, run:", command);
    if (!recordings.has(key)) {
      await new Promise((done) => {
        document.head.append(element("script", { src: file, onload: done, onerror: done }));
      });
    }
    const recording = recordings.get(key);
    if (!recording)
      throw new Problem(`${file} is missing. Copy the whole folder, or run:`, command);
    return recording;
  }
}

const exportedText = byId("exported", HTMLScriptElement).text;
const source = exportedText ? new ExportedSource(JSON.parse(exportedText)) : new ServedSource();
