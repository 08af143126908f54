// Puts the recorder around each signed record that leaves for the hub. Reads and requests change nothing there.
import { Socket } from 'node:net';
import { begin } from './recorder.js';

const PUBLISH = /HPUB (\S+) [^\r]*\r\nNATS\/1\.0\r\n((?:[^\r]+\r\n)+)\r\n([^\r]*)\r\n/g;
const { write } = Socket.prototype;

Socket.prototype.write = function (data, ...rest) {
  const sent = typeof data === 'string' ? [] : [...Buffer.from(data).toString().matchAll(PUBLISH)];
  const ends = sent
    .filter(([, , headers]) => headers.includes('Postrider-Signature'))
    .map(([, subject, , text]) => {
      const [stream] = subject.replace(/^hub\./, '').split('.');
      return begin({ op: 'publish', names: [`publish ${stream}`], stream, text });
    });
  const result = write.call(this, data, ...rest);
  for (const end of ends) end();
  return result;
};
