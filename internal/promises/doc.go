// Package promises has only tests. They hold the library to what its users
// rely on: an API that only grows, three dependencies, and a quiet guest's
// manners in the process that embeds it.
package promises
