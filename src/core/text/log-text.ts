/** Colours, and what a program sends to clear its line. */
// eslint-disable-next-line no-control-regex
const DECORATION = /\x1b\[[\d;:?]*[mKGhl]/g;

/** A command's output with what only a terminal needs taken out. It may still hold other control characters. */
export const plainOutput = (text: string): string => text.replace(DECORATION, '').replace(/\r\n?/g, '\n');
