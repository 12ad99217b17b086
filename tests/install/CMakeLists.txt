cmake_minimum_required(VERSION 3.13)
project(user C)
find_package(Sennit 1.0 REQUIRED OPTIONAL_COMPONENTS mpi)

add_executable(shared train_text.c)
target_link_libraries(shared Sennit::sennit $<TARGET_NAME_IF_EXISTS:Sennit::mpi>)
add_executable(static train_text.c)
target_link_libraries(static Sennit::static)
