// One host's agents. They have a process of their own, because a tool blocks while a paused relay holds its lock.
import { CAST, writesInPlace } from '../cast.js';
import { toolOf } from '../tools.js';
import { Correspondent } from './correspondent.js';
import { obey, orders, record } from './orders.js';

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
  const readAll = () => {
    for (const message of tool.take()) correspondent.read(message);
  };
  setInterval(() => attempt(readAll), writesInPlace(member) ? 700 : 50);
  return correspondent.write((to, body) => attempt(() => tool.send(to, body)), ending.signal);
}

const writing = CAST.filter(({ host }) => host === orders.host).map(start);

obey({
  diskFull: (value) => (isDiskFull = value),
  finish() {
    ending.abort();
    return Promise.all(writing);
  },
});
