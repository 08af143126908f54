// Builds the dashboard's page, and replaces dist/cli with a bundle.
// Agents run commands all day, and loading some 600 files took half of each one's time.
import { chmodSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { build } from 'esbuild';

// Chunks lie as deep as any module's top files, which `packageFile` relies on.
const FOLDER = 'dist/cli';

/** Zod's messages in some forty other languages would be read at every start. */
const englishOnly = {
  name: 'english-only',
  setup: (bundler) =>
    bundler.onLoad({ filter: /zod.v4.locales.index\.js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    })),
};

const { outputFiles, metafile } = await build({
  entryPoints: [`${FOLDER}/main.js`],
  outdir: FOLDER,
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  minifySyntax: true,
  minifyWhitespace: true,
  // These find files beside themselves.
  external: ['classic-level', 'grpc-health-check', '@grpc/reflection'],
  // Its default build hides its imports.
  alias: { 'jsonc-parser': 'jsonc-parser/lib/esm/main.js' },
  banner: {
    js: "import{createRequire as requireAt}from'node:module';const require=requireAt(import.meta.url);",
  },
  plugins: [englishOnly],
  write: false,
  metafile: true,
  logLevel: 'error',
});

const page = await build({
  entryPoints: ['page.tsx', 'page.css', 'index.html', 'icon.svg'].map((name) => `src/dashboard/page/${name}`),
  outdir: 'dist/page',
  bundle: true,
  minify: true,
  format: 'esm',
  loader: { '.html': 'copy', '.svg': 'copy' },
  metafile: true,
  logLevel: 'error',
});

function licenceOf(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const notices = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [
    `# ${name} ${version} (${license})`,
    ...notices.map((file) => readFileSync(join(folder, file), 'utf8')),
  ].join('\n\n');
}

const packages = Object.keys({ ...metafile.inputs, ...page.metafile.inputs }).flatMap(
  (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
);
rmSync(FOLDER, { recursive: true });
mkdirSync(FOLDER);
for (const { path, contents } of outputFiles) writeFileSync(path, contents);
writeFileSync(join(FOLDER, 'LICENSES.txt'), [...new Set(packages)].sort().map(licenceOf).join('\n\n'));
chmodSync(join(FOLDER, 'main.js'), 0o755);
