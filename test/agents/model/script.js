import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../../support/wait.js';

// As a turn starts, Claude Code overwrites its team's config.json in place, and a tool call that comes at once can
// fail to parse it. Nothing shows from outside that it has finished, so the model takes its time, as a real one does.
const FIRST_CALL_MS = 500;

const CALL_ID = /call_(\d+)_(\d+)$/;

export const scriptIdOf = (callId) => CALL_ID.exec(callId)?.[1];

/**
 * What the model does in one turn: a tool call for each step, and then its answer. A script runs once.
 *
 * A step is [tool, input]. The tool is the client's own name for it, or "server/tool" for one from MCP. The input may
 * be a function of the request's new text and the results so far.
 *
 * It starts when its `token` reaches a model, or else text that matches `when`. `who` keeps it to one client.
 * `answer` is the final text. With `hold`, that is kept back until `release()`, so the client stays busy.
 */
export class Script {
  results = [];
  isStarted = false;
  isHeld = false;
  isDone = false;
  #calls = 0;
  #released;

  constructor(id, steps, { when, who, answer = `Finished script ${id}.`, hold = false }) {
    Object.assign(this, { id, steps, when, who, answer, token: `RUN_${id}_` });
    this.#released = new Promise((resolve) => (this.release = resolve));
    if (!hold) this.release();
  }

  untilHeld(waiting) {
    return until(`${this.token} to be held`, () => this.isHeld, waiting);
  }

  /** Resolves with the text of each tool's result. */
  untilDone(waiting) {
    return until(`${this.token} to finish`, () => this.isDone && this.results, waiting);
  }

  startsWith({ who, text }) {
    if (this.isStarted || (this.who ?? who) !== who) return false;
    return this.when ? this.when.test(text) : text.includes(this.token);
  }

  /** False for a result that it has had, which a client sends again after an interrupted turn. */
  takeResult(callId, text) {
    if (Number(CALL_ID.exec(callId)[2]) !== this.results.length) return false;
    this.results.push(text);
    return true;
  }

  async next({ who, text, tools }) {
    this.isStarted = true;
    const index = this.#calls++;
    if (index >= this.steps.length) return this.#finish();
    if (index === 0) await sleep(FIRST_CALL_MS);
    const [name, input = {}] = this.steps[index];
    const tool = name.includes('/') ? findMcpTool(tools, name) : { name };
    if (!tool) throw new Error(`${who} offers no ${name}, only ${tools.map(fullName).join(', ')}`);
    return {
      call: {
        ...tool,
        id: `call_${this.id}_${index}`,
        input: typeof input === 'function' ? input(text, this.results) : input,
      },
    };
  }

  async #finish() {
    this.isHeld = true;
    await this.#released;
    this.isHeld = false;
    this.isDone = true;
    return { text: this.answer };
  }
}

const fullName = ({ namespace, name }) => (namespace ? `${namespace}_${name}` : name);

/** Each client joins the two names in its own way, such as mcp__server__tool or server_tool. */
function findMcpTool(tools, name) {
  const plain = (text) => text.replace(/[^a-z0-9]+/gi, '_').replace(/^mcp_/, '');
  return tools.find((tool) => plain(fullName(tool)) === plain(name));
}
