// The sender's side of code: its work tree as git packs, each of which adds to the ones that the hub has already.
import { join, resolve } from 'node:path';
import { z } from 'zod';
import { CacheFile } from '../config/json-file.js';
import { PostriderError } from '../core/errors.js';
import { attachmentSchema, commitSchema } from '../core/mail/attachment.js';
import { MAX_PACKS } from '../core/task/code.js';
import { FORMAT_VERSION } from '../core/validate.js';
import type { Chunks } from '../platform/fs/streamed-files.js';
import { Git } from './git.js';
import { type Snapshot, takeSnapshot } from './snapshot.js';

/** A pack under this share of the first one is cheaper to send again than to keep track of. */
const WORTH_KEEPING = 1 / 400;

const layerSchema = z.object({ head: commitSchema, snapshot: commitSchema, pack: attachmentSchema });
/** An uploaded pack, and the commits that it completes. */
export type Layer = z.infer<typeof layerSchema>;
const layersSchema = z.object({ version: z.literal(FORMAT_VERSION), layers: z.array(layerSchema) });

export class CodeSource {
  readonly #git: Git;
  readonly #layersFile: CacheFile<z.infer<typeof layersSchema>>;

  /** `destination` tells hubs and teams apart, and is fit for a file's name. */
  static async at(folder: string, destination: string, signal?: AbortSignal): Promise<CodeSource> {
    const found = await (
      await Git.at(folder, { signal })
    )?.try(['rev-parse', '--show-toplevel', '--git-common-dir']);
    const [top, common] = found?.lines ?? [];
    if (!top || !common)
      throw new PostriderError('invalid', `Cannot send code: ${resolve(folder)} is not in a git work tree`);
    return new CodeSource(
      new Git(top, { signal }),
      join(resolve(folder, common), 'postrider', `${destination}.json`),
    );
  }

  private constructor(git: Git, layersPath: string) {
    this.#git = git;
    this.#layersFile = new CacheFile(layersPath, layersSchema);
  }

  snapshot(maxFileBytes: number): Promise<Snapshot> {
    return takeSnapshot(this.#git, { message: 'Uncommitted changes, as sent with Postrider', maxFileBytes });
  }

  /** Those that the next pack can build on, if the hub still has them. Git may have pruned an old snapshot. */
  async layers(): Promise<Layer[]> {
    const saved = this.#layersFile.read()?.layers ?? [];
    const layers = saved.length < MAX_PACKS ? saved : saved.slice(0, 1);
    if (layers.length === 0) return [];
    const found = await this.#git.lines(
      ['cat-file', '--batch-check'],
      layers.map(({ snapshot }) => snapshot),
    );
    const pruned = found.findIndex((line) => line.endsWith(' missing'));
    const usable = pruned === -1 ? layers : layers.slice(0, pruned);
    return (await this.#holdIgnoredFile(usable)) ? [] : usable;
  }

  /** Every receiver gets all layers, so a new file that was sent by mistake must not stay in one once it is ignored. */
  async #holdIgnoredFile(layers: Layer[]): Promise<boolean> {
    const snapshots = layers.flatMap(({ head, snapshot }) => (snapshot === head ? [] : snapshot));
    if (snapshots.length === 0) return false;
    const list = ['diff-tree', '--stdin', '-r', '-z', '--name-only', '--no-commit-id', '--diff-filter=A'];
    const { output: added } = await this.#git.run(list, snapshots);
    return (await this.#git.try(['check-ignore', '-z', '--stdin'], added)).output.length > 0;
  }

  /** What the layers lack of the snapshot. No history goes with it, which is why this is not a bundle. */
  pack({ head, snapshot }: Snapshot, layers: Layer[]): Chunks {
    const cuts = new Set([head, ...layers.map((layer) => layer.head)]);
    const known = new Set(layers.flatMap((layer) => [layer.head, layer.snapshot]));
    return this.#git.output(
      ['pack-objects', '--revs', '--thin', '--shallow', '--delta-base-offset', '--stdout', '--quiet'],
      [
        ...[...cuts].map((commit) => `--shallow ${commit}`),
        snapshot,
        head,
        ...[...known].map((commit) => `^${commit}`),
      ],
    );
  }

  /** Returns whether later packs will build on it. */
  async remember(below: Layer[], layer: Layer): Promise<boolean> {
    if (layer.pack.bytes < WORTH_KEEPING * (below[0]?.pack.bytes ?? 0)) return false;
    // This only saves uploads, so a repository that is read-only does without.
    return this.#layersFile.write({ version: FORMAT_VERSION, layers: [...below, layer] }).then(
      () => true,
      () => false,
    );
  }
}
