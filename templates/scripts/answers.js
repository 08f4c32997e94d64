// A language model's own words, where they differ from the name of the class that they were read as.
import "./links.js";

factSources.push((key) => [["Its words", detail("answer", key) === "" ? "(blank)" : detail("answer", key)]]);
