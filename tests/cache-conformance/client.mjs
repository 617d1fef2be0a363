// Runs the suite against a cache, and prints each test's outcome as JSON.
// Usage: node client.mjs SUITE_FOLDER BASE_URL

import { createRequire } from 'node:module'
import { join } from 'node:path'
import { pathToFileURL } from 'node:url'

/** @typedef {{ id: string, kind?: string, browser_only?: boolean, depends_on?: string[] }} Test */

const [suite, base] = process.argv.slice(2)

/** @param {string} file */
const load = (file) => import(pathToFileURL(join(suite, file)).href)

const { runTests, getResults } = await load('client/runner.mjs')
// The index leaves out the tests of Surrogate-Control, which is no part of HTTP caching.
/** @type {{ tests: Test[] }[]} */
const groups = (await load('tests/index.mjs')).default
const tests = groups.flatMap((group) => group.tests).filter((test) => !test.browser_only)

await runTests(groups, createRequire(join(suite, 'package.json'))('node-fetch'), false, base)
/** @type {Record<string, true | string[] | undefined>} */
const results = getResults()

/**
 * A test counts only if those that it depends on pass. Otherwise a proxy with no cache would pass
 * every test that forbids something.
 *
 * @param {string} id
 * @returns {string | null}
 */
function failure (id) {
  const result = results[id]
  if (result !== true) return result?.join(': ') ?? 'not run'
  for (const needed of tests.find((test) => test.id === id)?.depends_on ?? []) {
    const cause = failure(needed)
    if (cause !== null) return `depends on ${needed}: ${cause}`
  }
  return null
}

const outcomes = tests.map(({ id, kind = 'required' }) => ({ id, kind, failure: failure(id) }))
console.log(JSON.stringify(outcomes))
