// One host's agents. They have a process of their own, because a tool blocks while a paused relay holds its lock.
import { CAST, writesInPlace } from '../cast.js';
import { toolOf } from '../tools.js';
import { Correspondent } from './correspondent.js';
import { obey, orders, record } from './orders.js';
import { answererFor } from './questions.js';

const ending = new AbortController();
let isDiskFull = false;

function start(member) {
  const tool = toolOf(member, orders);
  const correspondent = new Correspondent(member, { record, seed: orders.seed });
  function attempt(work) {
    if (isDiskFull && writesInPlace(member)) return false;
    try {
      work();
      return true;
    } catch (error) {
      console.error(`${member.name}: ${error.message}`);
      return false;
    }
  }
  const answerTo = answererFor(member.name, record);
  /** An answer waits here while the disk is full. */
  const owed = [];
  function readAll() {
    for (const message of tool.take()) {
      const answer = answerTo(message.text);
      if (answer) owed.push([message, answer]);
      else correspondent.read(message);
    }
    for (; owed.length > 0; owed.shift()) tool.answer(...owed[0]);
  }
  const send = (to, body) => (to.length > 1 ? tool.broadcast(to, body) : tool.send(to[0], body));
  setInterval(() => attempt(readAll), writesInPlace(member) ? 700 : 50);
  return correspondent.write((to, body) => attempt(() => send(to, body)), ending.signal);
}

const writing = CAST.filter(({ host }) => host === orders.host).map(start);

obey({
  diskFull: (value) => (isDiskFull = value),
  finish() {
    ending.abort();
    return Promise.all(writing);
  },
});
